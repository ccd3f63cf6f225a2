"""Transforms of rewards: functions of each, sums of several, and pay for progress."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import real_number
from envkit._types import LeafValue, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_float, is_numeric, open_bounds
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.namespaces import namespace
from envkit.specs.reading import caster
from envkit.specs.structure import Path, Shape
from envkit.specs.timesteps import FIRST, LAST
from envkit.transforms.leafwise import LeafPlan, Leafwise
from envkit.transforms.stateful import Leaf, OnField
from envkit.transforms.sums import sum_spec
from envkit.transforms.windows import Delay

_Function = Callable[[LeafValue], LeafValue]
_FLOAT64, _ZERO = np.dtype(np.float64), np.float64(0)


class _InFloat64:
    """Calls `function` on float64, and gives the dtype of `target`."""

    def __init__(self, function: _Function, source: Array, target: Array, path: Path) -> None:
        self._function, self._rounds = function, not is_float(target)
        self._widen, self._cast = caster(source, path, _FLOAT64), caster(target, path)

    def apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        result = self._function(self._widen(value, lead))
        return self._cast(namespace(result).round(result) if self._rounds else result, lead)


def _monotonic(
    function: _Function, inverse: _Function | None, whole: bool, path: Path, leaf: Array
) -> LeafPlan:
    """The bounds go through the same function as the values, so the two cannot disagree."""
    if not is_numeric(leaf):
        raise SpecError(f"expected numbers, got dtype {leaf.dtype}", "Drop the leaf.", path)
    dtype = leaf.dtype if is_float(leaf) or whole else _FLOAT64
    with np.errstate(over="ignore"):
        ends = [function(bound) for bound in open_bounds(leaf, np.float64)]
    low, high = np.minimum(*ends), np.maximum(*ends)
    spec = bounded(leaf.shape, dtype, low, high, leaf.name)
    if not isinstance(leaf, BoundedArray) and np.isinf(low).all() and np.isinf(high).all():
        spec = Array(leaf.shape, dtype, leaf.name)
    invert = None if inverse is None else _InFloat64(inverse, spec, leaf, path).apply
    return LeafPlan(spec, _InFloat64(function, leaf, spec, path).apply, invert)


class Scale(Leafwise):
    """Multiplies values of `spec` by `scale`, which is not 0. Integer leaves become float64."""

    _effect = "conditions"

    def __init__(self, spec: SpecTree, scale: float) -> None:
        self._scale = real_number(self, "scale", scale)
        if scale == 0:
            raise ValueError("Scale: scale must not be 0; to silence a value, clip it to [0, 0].")
        super().__init__(spec, functools.partial(_monotonic, self._multiply, self._divide, False))

    def _multiply(self, value: LeafValue) -> LeafValue:
        return value * self._scale

    def _divide(self, value: LeafValue) -> LeafValue:
        return value / self._scale


class Clip(Leafwise):
    """Clips values of `spec` between `minimum` and `maximum`. Integer leaves become float64."""

    _has_inverse, _effect = False, "conditions"

    def __init__(self, spec: SpecTree, minimum: float = -1.0, maximum: float = 1.0) -> None:
        minimum = real_number(self, "minimum", minimum, finite=False)
        maximum = real_number(self, "maximum", maximum, minimum, finite=False)
        self._limits = np.float64(minimum), np.float64(maximum)
        super().__init__(spec, functools.partial(_monotonic, self._clip, None, False))

    def _clip(self, value: LeafValue) -> LeafValue:
        return namespace(value).clip(value, *self._limits)


class Sign(Leafwise):
    """Keeps only the sign of values of `spec`: -1, 0 or 1, in the same dtype."""

    _has_inverse, _effect = False, "conditions"

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(spec, functools.partial(_monotonic, self._sign, None, True))

    def _sign(self, value: LeafValue) -> LeafValue:
        return namespace(value).sign(value)


class RewardDelay(Delay):
    """Pays each reward `delay` steps late, and at LAST all that are still queued."""

    def __init__(self, spec: EnvironmentSpec, delay: int) -> None:
        super().__init__(spec, "reward", delay)

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        length = self.window.length
        return sum_spec(path, leaf, length, empty=True) if length > 1 else leaf

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        window, due = super().change(leaf, state, value, step_type, given)
        xp, ends = namespace(value), step_type == LAST
        if self.window.length > 1 and xp.may_hold(ends):
            # One by one, as the spec's bounds are added, so that the sum rounds within them.
            queued = (
                self.window.frame(window, age, leaf.shape) for age in range(self.window.length)
            )
            total = sum(xp.astype(reward, _FLOAT64) for reward in queued)
            due = xp.select(ends, total, xp.astype(due, _FLOAT64))
        return window, leaf.cast(due)


class LumpSum(OnField):
    """Pays the sum of rewards every `period` steps and at LAST. With None, at LAST only."""

    def __init__(self, spec: EnvironmentSpec, period: int | None) -> None:
        self._period = period
        super().__init__(spec, "reward")

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        sums = sum_spec(path, leaf, self._period, empty=True)
        return leaf if self._period == 1 else sums

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return np.zeros(batch_shape + leaf.shape)[()], np.zeros(batch_shape, np.int64)[()]

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        if self._period == 1:
            return state, value
        xp, zero = namespace(value), np.zeros(leaf.shape)[()]
        total, waited = state[0] + value, state[1] + (step_type != FIRST)
        waits = (waited != (self._period or -1)) & (step_type != LAST)
        state = xp.select(~waits, zero, total), waited * waits
        return state, leaf.cast(xp.select(waits, zero, total))


class Threshold(OnField):
    """Pays 1 the first time that the reward, which is one number, reaches `threshold`."""

    def __init__(self, spec: EnvironmentSpec, threshold: float) -> None:
        super().__init__(spec, "reward")
        # A float32 reward of 0.7 has reached the threshold 0.7, though it is a little below.
        dtype = spec.rewards.dtype if is_float(spec.rewards) else _FLOAT64
        self._threshold = dtype.type(threshold)

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        return BoundedArray((), leaf.dtype, 0, 1, leaf.name)

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return np.zeros(batch_shape, bool)[()]

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        xp, has_paid = namespace(value), state
        reaches = xp.astype(value, self._threshold.dtype) >= xp.constant(self._threshold)
        pays = reaches & (step_type != FIRST) & ~has_paid
        return has_paid | pays, xp.astype(pays, leaf.spec.dtype)


class Backtracking(OnField):
    """Pays only for raising the episode's best total. The reward is one number.

    The state is how far the total is below its best. Unlike the two, that adds no rounding error.
    """

    def __init__(self, spec: EnvironmentSpec) -> None:
        super().__init__(spec, "reward")
        self._zero = _ZERO if is_float(spec.rewards) else np.int64(0)

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        high = np.maximum(bounds(leaf)[1], leaf.dtype.type(0))
        return BoundedArray((), leaf.dtype, 0, high, leaf.name)

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return np.zeros(batch_shape, self._zero.dtype)[()]

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        xp = namespace(value)
        gain = xp.astype(value, self._zero.dtype) - state
        paid = xp.astype(xp.where(gain < 0, self._zero, gain), leaf.spec.dtype)
        return xp.where(gain < 0, -gain, self._zero), paid
