"""Truncates long episodes."""

from __future__ import annotations

import math

import dm_env
from dm_env import StepType

from envkit._arguments import real_number
from envkit._types import TimeStep
from envkit.core.episode import EpisodeWrapper, KeepsValues
from envkit.transforms.counting import StepCounter


class StepLimitWrapper(KeepsValues, EpisodeWrapper):
    """Truncates an episode once it has taken `step_limit` steps, keeping reward and discount.

    The limit may be fractional, as `time_limit / action_repeat` is. None is no limit.
    """

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        limit = math.inf
        if step_limit is not None:
            limit = real_number(self, "step_limit", step_limit, finite=False)
        if limit <= 0:
            raise ValueError(
                f"{type(self).__name__}: step_limit must be above 0, or None, got {step_limit!r}."
            )
        self._counter = StepCounter(limit)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._counter.step(True)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._counter.step(False):
            return TimeStep(StepType.LAST, *timestep[1:])
        return timestep


def counter_of(wrapper: StepLimitWrapper) -> StepCounter:
    """The object that holds the wrapper's logic, which also serves a batch."""
    return wrapper._counter
