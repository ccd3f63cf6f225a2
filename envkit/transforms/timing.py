"""Stateful transforms that count an episode's steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env import StepType
from dm_env.specs import BoundedArray

from envkit._types import LeafValue, TimeStep
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.libraries import library_of
from envkit.specs.step_types import FIRST, LAST
from envkit.specs.structure import Shape
from envkit.transforms.extension import Extension
from envkit.transforms.stateful import Trusted, with_field

_TIMEOUT = "value_estimation_timeout"


class _Counting(Trusted):
    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {"steps": np.zeros(batch_shape, np.int64)}

    @staticmethod
    def _counted(state: dict[str, Any], timestep: TimeStep) -> LeafValue:
        state["steps"] = steps = state["steps"] + (timestep[0] != FIRST)
        return steps


class StepLimit(_Counting):
    """Makes a step LAST once `limit` have been taken.

    Attributes:
        limit: It may be fractional, or infinite.
    """

    def __init__(self, spec: EnvironmentSpec, limit: float) -> None:
        super().__init__(spec)
        self.limit = limit
        # A whole number that 32 bits hold, since a float32 could not count that far.
        self._steps = math.ceil(min(limit, 2**31 - 1)) if limit < 2**31 else limit

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        reached, step_type = self._counted(state, timestep) >= self._steps, timestep[0]
        if isinstance(step_type, int):
            return state, with_field(timestep, 0, StepType.LAST) if reached else timestep
        return state, with_field(
            timestep, 0, library_of(step_type).where(reached, np.int8(LAST), step_type)
        )


class Timeout(_Counting):
    """Adds the share of `limit` that is left to the observation.

    With `count`, the steps are those that it returns, and not this layer's own.
    """

    def __init__(
        self, spec: EnvironmentSpec, limit: float, count: Callable[[], Any] | None
    ) -> None:
        extra = {_TIMEOUT: BoundedArray((1,), np.float32, 0, 1, _TIMEOUT)}
        self._extend = Extension("", spec.observations, extra, "original")
        super().__init__(spec, spec._replace(observations=self._extend.spec))
        self._limit, self._count = limit, count
        if count is not None:
            self.obstacle = "it counts the steps of a limit beneath a layer that changes them"

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        steps = self._counted(state, timestep) if self._count is None else self._count()
        xp = library_of(timestep[0])
        left = xp.maximum(1 - xp.astype(steps, np.float64) / self._limit, np.float64(0))
        return state, self._extend.adding(
            timestep, {_TIMEOUT: xp.astype(left, np.float32)[..., None]}
        )
