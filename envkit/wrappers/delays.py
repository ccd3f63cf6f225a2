"""Wrappers under which actions, observations or rewards arrive some steps late."""

from __future__ import annotations

import collections
from typing import Any

import dm_env

from envkit._arguments import whole_number
from envkit._types import TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.specs.bounds import nearest, with_zero
from envkit.specs.reading import Reader
from envkit.specs.structure import map_leaves

_MAX_DELAY = 100_000


class _Delaying(EpisodeWrapper):
    _field: str

    def __init__(self, environment: dm_env.Environment, delay: int) -> None:
        super().__init__(environment)
        self._delay = whole_number(self, "delay", delay, 0, _MAX_DELAY)
        spec = getattr(self._specs, f"{self._field}s")
        self._copy = Reader(spec, self, self._field, copy=True).read
        self._queue: collections.deque[Any] = collections.deque(maxlen=self._delay + 1)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._queue.clear()
        return timestep

    def _delayed(self, value: ValueTree) -> ValueTree:
        """What came `delay` values ago, or until then, the episode's first."""
        self._queue.append(self._copy(value, ()))
        return self._copy(self._queue[0], ())


class ActionDelayWrapper(_Delaying):
    """Takes each action `delay` steps late. Until then, the episode's first action is taken."""

    _field = "action"

    def _step_source(self, action: ValueTree) -> TimeStep:
        return self._environment.step(self._delayed(action))


class ObservationDelayWrapper(_Delaying):
    """Shows each observation `delay` steps late. Until then, the episode's first is shown.

    >>> from envkit.testing import fakes
    >>> env = ObservationDelayWrapper(fakes.CountingEnvironment(), 2)
    >>> [int(env.step(0).observation["step"]) for _ in range(5)]
    [0, 0, 0, 1, 2]
    """

    _field = "observation"

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(super()._on_first(timestep))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return timestep._replace(observation=self._delayed(timestep.observation))


class RewardDelayWrapper(_Delaying):
    """Pays each reward `delay` steps late, and 0 until the first arrives.

    An episode's last `delay` rewards are never paid. `DelayedRewardWrapper` pays sums instead.
    """

    _field = "reward"

    def __init__(self, environment: dm_env.Environment, delay: int) -> None:
        super().__init__(environment, delay)
        if self._delay:
            self._set_specs(rewards=map_leaves(lambda _, r: with_zero(r), self._specs.rewards))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        super()._on_first(timestep)
        self._delayed(nearest(self._specs.rewards))
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return timestep._replace(reward=self._delayed(timestep.reward))
