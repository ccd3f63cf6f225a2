"""The Arcade Learning Environment's emulator, made exact to save, restore and copy."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from envkit._arguments import one_of
from envkit._extras import require


class Settings(NamedTuple):
    game: str
    mode: int | None
    difficulty: int | None


class Emulator:
    """One game, with ALE's own sticky actions off: none of its state calls is exact with them."""

    def __init__(self, settings: Settings) -> None:
        ale_py = require("ale_py", "atari")
        self.settings = settings
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale = ale_py.ALEInterface()
        ale.setFloat("repeat_action_probability", 0.0)
        ale.setInt("random_seed", 0)
        path = require("ale_py.roms", "atari").get_rom_path(settings.game)
        # ALE ends the whole process when it is given a ROM that it does not support.
        if ale.isSupportedROM(path) is None:
            raise ValueError(f"atari:{settings.game} needs two players, which ALE does not offer.")
        ale.loadROM(path)
        name = f"atari:{settings.game}"
        if settings.mode is not None:
            ale.setMode(one_of(name, "mode", settings.mode, ale.getAvailableModes()))
        if settings.difficulty is not None:
            choices = ale.getAvailableDifficulties()
            ale.setDifficulty(one_of(name, "difficulty", settings.difficulty, choices))
        self._boot = ale.cloneState(include_rng=True)
        # ALE's screen is stale from a restore until the next frame, so this stands in.
        self._restored_screen: Any = None

    def reset(self, reboot: bool) -> None:
        """Starts a game; with `reboot`, as if no other had been played."""
        if reboot:
            self.ale.restoreState(self._boot)
        self.ale.reset_game()
        self._restored_screen = None

    def act(self, action: Any) -> int:
        self._restored_screen = None
        return self.ale.act(action)

    def render(self) -> Any:
        if self._restored_screen is None:
            return self.ale.getScreenRGB()
        return self._restored_screen.copy()

    def snapshot(self) -> tuple[Any, Any]:
        return self.ale.cloneState(include_rng=True), np.asarray(self.render())

    def restore(self, state: tuple[Any, Any]) -> None:
        self.ale.restoreState(copy.copy(state[0]))
        self._restored_screen = state[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings,), self.snapshot()

    __setstate__ = restore

    def __repr__(self) -> str:
        return f"<ALE {self.settings.game}>"
