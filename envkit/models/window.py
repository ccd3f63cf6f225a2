"""The player's window: pictures between lines of text, and the keyboard."""

from __future__ import annotations

import os
from typing import Any

from envkit._extras import require
from envkit.errors import UnsupportedError
from envkit.models.keys import ARROWS

_MARGIN, _LINE, _NARROWEST = 10, 22, 620
_BACK, _TEXT, _DIM = (32, 34, 40), (240, 240, 240), (165, 175, 190)


class Window:
    """Opens at the first `draw`. With `zoom` None, it is 4, or what makes the pictures fit."""

    def __init__(self, title: str, zoom: float | None) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._pygame = pygame = require("pygame", "render")
        try:
            pygame.display.init()
            driver = pygame.display.get_driver()
        except pygame.error as error:
            driver = str(error)
        if not pygame.display.get_init() or driver in ("dummy", "offscreen"):
            raise UnsupportedError(
                f"play: there is no display to open a window on (SDL: {driver}). Set DISPLAY and "
                "unset SDL_VIDEODRIVER, or make it a dry run."
            )
        pygame.font.init()
        pygame.display.set_caption(title)
        self._desktop = pygame.display.get_desktop_sizes()[0]
        self._font, self._clock = pygame.font.Font(None, 22), pygame.time.Clock()
        self._zoom, self._screen = zoom, None
        self.held: set[str] = set()

    def presses(self, frame_rate: float) -> list[str]:
        """Waits for the next frame, and returns the keys pressed since the last."""
        pygame, pressed = self._pygame, []
        self._clock.tick(frame_rate)
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                pressed.append("escape")
            elif event.type in (pygame.KEYDOWN, pygame.KEYUP):
                name = pygame.key.name(event.key)
                name = ARROWS.get(name, name)
                if event.type == pygame.KEYDOWN:
                    pressed.append(name)
                    self.held.add(name)
                else:
                    self.held.discard(name)
        return pressed

    def draw(self, header: list[str], panels: dict[str, Any], legend: list[list[str]]) -> None:
        pygame = self._pygame
        rows, columns = next(iter(panels.values())).shape[:2]
        if self._zoom is None:
            room = min(
                (self._desktop[0] - 80) / len(panels) / columns, (self._desktop[1] - 280) / rows
            )
            zoom = max(min(max(4, 240 // max(rows, columns)), room), 0.1)
            self._zoom = int(zoom) or zoom
        size = max(round(columns * self._zoom), 1), max(round(rows * self._zoom), 1)
        pitch = max(size[0], 90) + _MARGIN
        width = max(pitch * len(panels) + _MARGIN, _NARROWEST)
        footer = [line for items in legend for line in self._wrapped(items, width - 2 * _MARGIN)]
        top = _MARGIN + _LINE * (len(header) + (len(panels) > 1))
        shape = width, top + size[1] + 2 * _MARGIN + _LINE * len(footer)
        if max(shape) > 16384:
            raise ValueError(f"play: a window of {shape} pixels is too large. Lower the zoom.")
        if self._screen is None or self._screen.get_size() != shape:
            self._screen = pygame.display.set_mode(shape)
        screen: Any = self._screen
        screen.fill(_BACK)
        texts = [(line, _TEXT, _MARGIN, _MARGIN + _LINE * i) for i, line in enumerate(header)]
        for index, (title, picture) in enumerate(panels.items()):
            left = (width - pitch * len(panels) + _MARGIN) // 2 + pitch * index
            surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            screen.blit(pygame.transform.scale(surface, size), (left, top))
            if len(panels) > 1:
                texts.append((title, _DIM, left, top - _LINE + 2))
        bottom = top + size[1] + _MARGIN
        texts += [(line, _DIM, _MARGIN, bottom + _LINE * i) for i, line in enumerate(footer)]
        for text, colour, x, y in texts:
            screen.blit(self._font.render(text, True, colour), (x, y))
        pygame.display.flip()

    def _wrapped(self, items: list[str], width: int) -> list[str]:
        lines = items[:1]
        for item in items[1:]:
            longer = f"{lines[-1]}     {item}"
            lines[-1:] = [longer] if self._font.size(longer)[0] <= width else [lines[-1], item]
        return lines

    def close(self) -> None:
        self._pygame.display.quit()
