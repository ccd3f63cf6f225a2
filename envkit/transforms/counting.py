"""Transforms that count an episode's steps, and add up its rewards."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._types import TimeStep
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.namespaces import NUMPY, namespace
from envkit.specs.structure import Shape, Structure
from envkit.specs.timesteps import FIRST, LAST
from envkit.transforms.stateful import Exact, blank

_LAST = np.int8(LAST)


class StepLimit(Exact):
    """Makes a step LAST once `limit` have been taken. The state is their number.

    Attributes:
        limit: It may be fractional, or infinite.
    """

    changes = ("step_type",)
    looks_back, counts_steps = 0, True

    def __init__(self, spec: EnvironmentSpec, limit: float) -> None:
        super().__init__(spec)
        self.limit = limit
        # JAX narrows the count to int32, and would compare it with a float in float32.
        self._steps = math.ceil(min(limit, 2**31 - 1)) if limit < 2**31 else limit

    def init(self, batch_shape: Shape) -> Any:
        return np.zeros(batch_shape, np.int64)[()]

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        step_type = timestep.step_type
        steps = state + (step_type != FIRST)
        is_over = steps >= self._steps
        if type(step_type) is StepType:
            return steps, timestep._replace(step_type=StepType.LAST) if is_over else timestep
        if not (xp := namespace(step_type)).may_hold(is_over):
            return steps, timestep
        return steps, timestep._replace(step_type=xp.where(is_over, _LAST, step_type))


class Tally(Exact):
    """Changes nothing. The state is the episode's steps, then each leaf of its return."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        super().__init__(spec)
        self.rewards = Structure(spec.rewards)

    def init(self, batch_shape: Shape) -> Any:
        totals = (np.zeros(batch_shape + leaf.shape)[()] for leaf in self.rewards.leaves)
        return np.zeros(batch_shape, np.int64)[()], *totals

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        terms = timestep.step_type != FIRST, *self.rewards.flatten(timestep.reward)
        return tuple(map(operator.add, state, terms)), timestep


class Score(Exact):
    """Changes nothing. The state is each leaf of the last reward, as it was at this place."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        super().__init__(spec)
        self._rewards = Structure(spec.rewards)

    def init(self, batch_shape: Shape) -> Any:
        return tuple(blank(leaf, batch_shape) for leaf in self._rewards.leaves)

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        return tuple(map(NUMPY.copy, self._rewards.flatten(timestep.reward))), timestep
