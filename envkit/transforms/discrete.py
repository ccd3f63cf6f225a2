"""Transforms between discrete and continuous leaves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._arguments import reads_switches, suggestion, whole_number
from envkit._types import LeafValue, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import (
    bounded,
    bounded_elements,
    bounds,
    is_continuous,
    is_integer,
    is_numeric,
)
from envkit.specs.kinds import OneHotArray, SpaceArray, is_one_hot
from envkit.specs.namespaces import namespace
from envkit.specs.printing import brief
from envkit.specs.reading import LeafReader, caster
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.base import Transform
from envkit.transforms.leafwise import LeafPlan, Leafwise

_MAX_ONE_HOT = 2**24
_MAX_CHOICES = 2**31 - 1


class _OneHot:
    def __init__(self, path: Path, leaf: BoundedArray, strict: bool) -> None:
        self._start = int(leaf.minimum)
        count = int(leaf.maximum) - self._start + 1
        if count > _MAX_ONE_HOT:
            raise SpecError(f"{count} values are too many", "Keep it an integer.", path)
        self._values = np.array(range(self._start, self._start + count), leaf.dtype)
        self._strict = strict
        self.spec = (
            OneHotArray(count, np.float32, leaf.name)
            if strict
            else bounded((count,), np.float32, 0, 1, leaf.name)
        )
        self._reader = LeafReader(leaf, path)
        self.plan = LeafPlan(self.spec, self._to_vector, self._to_index)

    def _to_vector(self, index: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(index)
        return xp.astype(
            self._reader.in_range(index)[..., None] == xp.constant(self._values), np.float32
        )

    def _to_index(self, vector: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(vector)
        known = xp.peek(vector)
        if known is not None and self._strict and not is_one_hot(known):
            raise self._reader.error(
                f"expected a one-hot vector, got {brief(known)}",
                "Set one element to 1 and the rest to 0, or pass strict=False for the argmax.",
            )
        if known is not None and np.isnan(known).any():
            raise self._reader.error("NaN has no argmax", "Find where the agent makes it.")
        return xp.constant(self._values)[xp.argmax(vector, axis=-1)]


def _is_index(leaf: Array) -> bool:
    return is_integer(leaf) and isinstance(leaf, BoundedArray) and not leaf.shape


class OneHot(Leafwise):
    """Makes each discrete scalar of `spec` a one-hot float32 vector.

    The inverse refuses any other vector or, without `strict`, takes its argmax.

    >>> OneHot(DiscreteArray(3))(1).tolist()
    [0.0, 1.0, 0.0]
    """

    @reads_switches
    def __init__(self, spec: SpecTree, strict: bool = True) -> None:
        if not any(map(_is_index, Structure(spec).leaves)):
            raise SpecError("no leaf is a discrete scalar", "Discretise it first.")

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            return _OneHot(path, leaf, strict).plan if _is_index(leaf) else None

        super().__init__(spec, plan)


class _Grid:
    def __init__(self, path: Path, leaf: Array, bins: int, joint: bool) -> None:
        if not bounded_elements(leaf).all():
            raise SpecError("has no bounds to divide", "Give every element bounds.", path)
        size = math.prod(leaf.shape)
        self._leaf, self._bins, self._joint = leaf, bins, joint
        self._low, self._high = bounds(leaf, np.float64)
        self._last, self._cast = np.float64(bins - 1), caster(leaf, path, np.int32)
        if joint:
            if size > 31 or bins**size > _MAX_CHOICES:
                raise SpecError(
                    f"{bins} bins for each of {size} elements are too many combinations",
                    "Use fewer bins, or joint=False for an index per element.",
                    path,
                )
            self._weights = bins ** np.arange(size, dtype=np.int64)[::-1]
            self.spec: Array = DiscreteArray(bins**size, np.int32, leaf.name)
        elif leaf.shape:
            self.spec = SpaceArray(leaf.shape, np.int32, 0, bins - 1, leaf.name, "MultiDiscrete")
        else:
            self.spec = DiscreteArray(bins, np.int32, leaf.name)
        self.plan = LeafPlan(self.spec, self._to_index, self._to_point)

    def _to_index(self, point: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(point)
        span = np.where(self._high > self._low, self._high - self._low, 1.0)
        share = xp.divide(xp.subtract(xp.astype(point, np.float64), self._low), span)
        steps = xp.clip(xp.round(share * (self._bins - 1)), np.float64(0), self._last)
        steps = self._cast(steps, lead)
        if self._joint:
            digits = steps.reshape((*lead, self._weights.size))
            steps = xp.astype(xp.sum(digits * xp.constant(self._weights), axis=-1), np.int32)
        return steps

    def _to_point(self, steps: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(steps)
        if self._joint:
            steps = (steps[..., None] // xp.constant(self._weights) % self._bins).reshape(
                lead + self._leaf.shape
            )
        share = xp.astype(steps, np.float64) / (self._bins - 1)
        point = xp.constant(self._low) * (1 - share) + xp.constant(self._high) * share
        return xp.astype(xp.clip(point, *xp.inward(self._low, self._high)), self._leaf.dtype)


class _Combinations:
    """One index for every combination of a leaf's integers, the last changing fastest."""

    def __init__(self, path: Path, leaf: Array) -> None:
        low, high = (bound.ravel().tolist() for bound in bounds(leaf))
        counts = [most - least + 1 for least, most in zip(low, high, strict=True)]
        # The first test spares a slow product of thousands of counts.
        if sum(count > 1 for count in counts) > 31 or math.prod(counts) > _MAX_CHOICES:
            raise SpecError(
                f"its {len(counts)} elements have too many combinations for one index",
                "Leave this wrapper out, and choose each element.",
                path,
            )
        self._leaf, self._low = leaf, np.array(low, leaf.dtype)
        self._counts = np.array(counts, np.int32)
        self._weights = (math.prod(counts) // np.cumprod(counts, dtype=np.int64)).astype(np.int32)
        spec = DiscreteArray(math.prod(counts), np.int32, leaf.name)
        self._in_range = LeafReader(leaf, path).in_range
        self.plan = LeafPlan(spec, self._to_index, self._to_elements)

    def _to_index(self, elements: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(elements)
        flat = xp.astype(self._in_range(elements), np.int64).reshape((*lead, self._low.size))
        digits = flat - xp.constant(self._low.astype(np.int64))
        return xp.astype(xp.sum(digits * xp.constant(self._weights), axis=-1), np.int32)

    def _to_elements(self, index: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(index)
        digits = index[..., None] // xp.constant(self._weights) % xp.constant(self._counts)
        flat = xp.astype(digits, np.int64) + xp.constant(self._low.astype(np.int64))
        return xp.astype(flat, self._leaf.dtype).reshape(lead + self._leaf.shape)


def _is_multi_discrete(leaf: Array) -> bool:
    is_array = bool(leaf.shape) and math.prod(leaf.shape) > 0
    is_plain = isinstance(leaf, BoundedArray) and not isinstance(leaf, OneHotArray)
    return is_array and is_plain and is_integer(leaf)


class Discretize(Leafwise):
    """Replaces each bounded float of `spec` by `bins` evenly spaced values, its bounds among them.

    With `joint`, a leaf becomes one `DiscreteArray` over every combination, with the last
    element changing fastest. Without, each element gets an index of its own.

    Where no leaf is continuous, `joint` does the same for each array of integers, such as a
    `MultiDiscrete`. Those keep all their values, so `bins` is not needed, and is ignored.

    >>> Discretize(BoundedArray((2,), float, -1, 1), bins=3).inverse(5).tolist()
    [0.0, 1.0]
    """

    @reads_switches
    def __init__(self, spec: SpecTree, bins: int | None = None, joint: bool = True) -> None:
        leaves = Structure(spec).leaves
        has_floats = any(map(is_continuous, leaves))
        unused = bins is None and not has_floats
        count = 0 if unused else whole_number(self, "bins", bins, 2, _MAX_CHOICES)
        if not has_floats and not any(map(_is_multi_discrete, leaves)):
            raise SpecError(
                "no leaf is continuous, or an array of integers", "Leave this wrapper out."
            )
        if not has_floats and not joint:
            raise SpecError(
                "no leaf is continuous", "Pass joint=True for one index, or leave this wrapper out."
            )

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            if is_continuous(leaf):
                return _Grid(path, leaf, count, joint).plan
            if not has_floats and _is_multi_discrete(leaf):
                return _Combinations(path, leaf).plan
            return None

        super().__init__(spec, plan)


class Buttons(Transform):
    """Offers combinations of named buttons as one index. It has an inverse only."""

    _exact = True

    def __init__(self, spec: SpecTree, combinations: Iterable[Any], buttons: Sequence[Any]) -> None:
        fits = isinstance(spec, Array) and spec.shape == (len(buttons),) and is_numeric(spec)
        if not fits or (bounds(spec)[0] > 0).any() or (bounds(spec)[1] < 1).any():
            raise SpecError(
                f"expected a 0 or 1 for each of {len(buttons)} named buttons, got {spec!r}",
                "Give `buttons`, a name for each element of the action.",
            )
        rows = []
        for item in combinations:
            pressed = item.replace("+", " ").split() if isinstance(item, str) else list(item)
            for name in pressed:
                if name not in buttons:
                    raise SpecError(f"there is no button {name!r}", suggestion(name, buttons))
            rows.append([name in pressed for name in buttons])
        if not rows:
            raise SpecError("no combinations were given", "Give some, such as ['LEFT', 'DOWN+B'].")
        super().__init__(spec, DiscreteArray(len(rows), name=spec.name))
        self._table = np.array(rows, spec.dtype)

    def invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        # PyTorch's ONNX exporter takes no narrower index.
        return xp.copy(xp.constant(self._table)[xp.astype(value, np.int64)])
