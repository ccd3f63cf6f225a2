"""A progress bar for terminals. tqdm is not among the core's dependencies."""

from __future__ import annotations

import shutil
import sys
import time
from typing import Any

from envkit._types import ValueTree

_WIDTH = 24
_INTERVAL = 0.1


class ProgressBar:
    """An observer for `EnvironmentLoop`. It draws nothing unless standard error is a terminal."""

    def __init__(self, episodes: int) -> None:
        self._episodes = episodes
        self._shown = sys.stderr.isatty()
        self._done = self.steps = 0
        self._started = time.monotonic()
        self._drawn = 0.0

    def observe_first(self, environment: Any, timestep: Any) -> None:
        pass

    def observe(self, environment: Any, timestep: Any, action: ValueTree) -> None:
        self.advance(1, int(timestep.last()))

    def get_metrics(self) -> dict[str, Any]:
        return {}

    def advance(self, steps: int, episodes: int) -> None:
        self.steps += steps
        self._done = min(self._done + episodes, self._episodes)
        if not self._shown or (now := time.monotonic()) - self._drawn < _INTERVAL:
            return
        self._drawn = now
        bar = ("#" * (_WIDTH * self._done // self._episodes)).ljust(_WIDTH, "-")
        rate = self.steps / max(now - self._started, 1e-9)
        line = f"[{bar}] {self._done}/{self._episodes} episodes, {self.steps} steps, {rate:.0f}/s"
        self._write(line[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        """Wipes the bar, so that a line can be printed in its place."""
        if self._shown:
            self._write("")
            self._drawn = 0.0

    @staticmethod
    def _write(line: str) -> None:
        print("\r\x1b[K" + line, end="", file=sys.stderr, flush=True)
