"""Stateful transforms that pay for progress within an episode. The reward is one number."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit.specs.bounds import bounds, is_float
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.libraries import Library
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Shape
from envkit.transforms.stateful import OnField


class Threshold(OnField):
    """Pays 1 the first time that the reward reaches `threshold`, and 0 otherwise."""

    def __init__(self, spec: EnvironmentSpec, threshold: float) -> None:
        inner = spec.rewards
        super().__init__(spec, "reward", BoundedArray((), inner.dtype, 0, 1, inner.name))
        # A float32 reward of 0.7 has reached the threshold 0.7, though it is a little below.
        self._threshold = (inner.dtype.type if is_float(inner) else np.float64)(threshold)
        self._dtype = inner.dtype

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {"paid": np.zeros(batch_shape, bool)}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        reward = xp.astype(leaves[0], self._threshold.dtype)
        pays = (reward >= xp.constant(self._threshold)) & (step_type != FIRST) & ~state["paid"]
        state["paid"] = state["paid"] | pays
        leaves[0] = xp.astype(pays, self._dtype)


class Backtracking(OnField):
    """Pays only for raising the episode's best total."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        inner = spec.rewards
        high = np.maximum(bounds(inner)[1], inner.dtype.type(0))
        super().__init__(spec, "reward", BoundedArray((), inner.dtype, 0, high, inner.name))
        self._dtype = inner.dtype
        self._zero = np.zeros((), np.float64 if is_float(inner) else np.int64)

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        # How far the total is below its best. Unlike the two totals, it adds no rounding error.
        return {"behind": np.zeros(batch_shape, self._zero.dtype)}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        gain = xp.astype(leaves[0], self._zero.dtype) - state["behind"]
        state["behind"] = xp.where(gain < 0, -gain, self._zero)
        leaves[0] = xp.astype(xp.where(gain < 0, self._zero, gain), self._dtype)[()]
