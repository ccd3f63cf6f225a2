"""A recorded folder as a fake environment."""

from __future__ import annotations

import copy
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import reads_switches, real_number
from envkit._types import FilePath, TimeStep, ValueTree
from envkit.errors import SpecError
from envkit.recording.divergence import first_difference
from envkit.recording.episode import values_by_row
from envkit.recording.episodes import Episodes, as_episodes, try_episode
from envkit.specs.bounds import nearest
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.testing.fake_base import Fake


class ReplayEnvironment(Fake):
    """Plays recorded episodes, oldest first and then again, with the specs that were recorded.

    It needs no simulator. An interrupted episode ends by truncation.

    Args:
        episodes: A folder, or what `load_episodes` returned.
        strict: Raises `SpecError` at the first action that is not the recorded one. Otherwise,
            any valid action leads to the recorded timestep.
        tolerance: How far a float action may be from the recorded one.
        remember_actions: Whether to keep `actions`.
    """

    _unsaved = {"_episodes", "_loaded"}

    @reads_switches
    def __init__(
        self,
        episodes: Episodes | FilePath,
        *,
        strict: bool = False,
        tolerance: float = 0.0,
        remember_actions: bool = True,
    ) -> None:
        self._episodes = as_episodes(episodes)
        super().__init__(self._episodes.spec, remember_actions)
        self._compares = strict
        self._tolerance = real_number(self, "tolerance", tolerance, 0)
        self._index, self._row = -1, 0
        self._loaded: Any = (None, None, None)

    def reseed(self, seed: int | None) -> None:
        """Goes back to the first episode, whatever `seed` is."""
        self._index, self._running = -1, False

    def get_info(self) -> dict[str, Any]:
        if self._index < 0:
            return {}
        return map_leaves(lambda _, rows: copy.copy(rows[self._row]), self._load()[0].info)

    def _load(self) -> tuple[Any, Any]:
        if self._loaded[0] != self._index:
            episode, rows = try_episode(self._episodes, self._index), None
            if episode is not None:
                fields = ("reward", "discount", "observation")
                rows = list(zip(*(values_by_row(episode, field) for field in fields), strict=True))
            self._loaded = (self._index, episode, rows)
        return self._loaded[1:]

    def _first(self) -> TimeStep:
        for _ in range(len(self._episodes)):
            self._index, self._row = (self._index + 1) % len(self._episodes), 0
            episode, rows = self._load()
            if episode is not None and episode.length:
                return dm_env.restart(copy.deepcopy(rows[0][2]))
        raise ValueError(f"ReplayEnvironment: no episode in {self._episodes.directory} has a step.")

    def _next(self, action: ValueTree) -> TimeStep:
        episode, rows = self._load()
        row = self._row + 1
        if self._compares:
            found = first_difference(episode, row, "action", action, self._tolerance)
            if found is not None:
                raise SpecError(str(found), "Take the recorded action, or drop strict.").within(
                    self
                )
        self._row = row
        reward, discount, observation = copy.deepcopy(rows[row])
        if row < episode.length:
            return TimeStep(StepType.MID, reward, discount, observation)
        is_zero = not any(np.any(leaf) for _, leaf in leaves_with_paths(discount))
        if is_zero and episode.ending != "termination":
            # A 0 from mid-episode, or from rounding, must not pass for termination.
            discount = nearest(
                self._spec.discounts, 1 if episode.ending == "interrupted" else 2**-24
            )
        return TimeStep(StepType.LAST, reward, discount, observation)
