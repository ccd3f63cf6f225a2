"""Saves the buttons pressed in a stable-retro game."""

from __future__ import annotations

import os
from typing import Any

import dm_env

from envkit._arguments import whole_number
from envkit._types import FilePath, TimeStep
from envkit.core.stack import layers
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError


class RetroMovieWrapper(WritingWrapper):
    """Saves the buttons of every `record_every`-th episode, the first included, as a .bk2 movie.

    Movies go to `directory` as `GAME-STATE-NNNNNN.bk2`, and never replace a file.

    Needs the `retro` extra.

    Specs: unchanged.

    >>> import os, tempfile
    >>> import envkit
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with RetroMovieWrapper(envkit.load("retro:Airstriker-Genesis-v0"), folder) as env:
    ...         _ = env.reset(), env.step([0] * 12)
    ...     os.listdir(folder)
    ['Airstriker-Genesis-v0-Level1-000000.bk2']
    """

    _keeps_values = True
    _unsaved = {"directory", "_directory", "_game"}

    def __init__(
        self,
        environment: dm_env.Environment,
        directory: FilePath,
        record_every: int = 1,
    ) -> None:
        super().__init__(environment)
        game = getattr(layers(environment)[-1], "unwrapped", None)
        if not hasattr(game, "record_movie") or not getattr(game, "statename", None):
            raise UnsupportedError(
                f"{type(self).__name__} needs a retro game that starts from a saved state. "
                "Load one with envkit.load('retro:GAME')."
            )
        self._game: Any = game
        self._every = whole_number(self, "record_every", record_every)
        self._directory = os.path.abspath(os.path.expanduser(directory))
        os.makedirs(self._directory, exist_ok=True)
        self._episodes = 0

    def _reset_source(self) -> TimeStep:
        game = self._game
        game.stop_record()
        if self._episodes % self._every == 0 and not self._is_muted:
            state = os.path.splitext(os.path.basename(game.statename))[0]
            stem = os.path.join(self._directory, f"{game.gamename}-{state}")
            game.movie_id = self._episodes
            while os.path.exists(f"{stem}-{game.movie_id:06d}.bk2"):
                game.movie_id += 1
            game.auto_record(self._directory)
        self._episodes += 1
        return self._environment.reset()

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if timestep.last():
            self._finish()
        return timestep

    def _set_state(self, state: Any) -> None:
        self._finish()
        super()._set_state(state)

    def _finish(self) -> None:
        self._game.stop_record()
