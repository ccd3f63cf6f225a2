"""Draws random valid values for spec trees."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import Array, StringArray

from envkit._arguments import leading_shape
from envkit._types import BatchShape, LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import NO_BOUND, bounds, is_float, is_numeric, limits, saturate
from envkit.specs.dtypes import largest_float
from envkit.specs.kinds import OneHotArray, TextArray
from envkit.specs.rows import batched
from envkit.specs.structure import Constant, Path, Shape, Structure

# How far unbounded integers stray from 0, or from their one bound.
_INTEGER_REACH = 100
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


class _Floats:
    def __init__(self, leaf: Array) -> None:
        self._shape, self._dtype = leaf.shape, leaf.dtype
        low, high = (saturate(limit, np.float64) for limit in limits(leaf))
        has_low, has_high = np.abs(low) < NO_BOUND, np.abs(high) < NO_BOUND
        self._closed = has_low & has_high
        self._all_closed = np.count_nonzero(self._closed) == self._closed.size
        if self._all_closed:
            self._low, self._high, self._start, self._span = low, high, low, high - low
            return
        largest = largest_float(leaf.dtype)
        self._low = np.minimum(np.maximum(low, -largest), high)
        self._high = np.minimum(high, largest)
        self._start = np.where(has_low, low, np.where(has_high, high, 0.0))
        self._span = np.where(self._closed, high, self._start) - self._start
        self._direction = has_low.astype(float) - has_high

    def __call__(self, rng: np.random.Generator) -> LeafValue:
        offset = rng.random(self._shape) * self._span
        if not self._all_closed:
            normal = rng.standard_normal(self._shape)
            open_ended = np.where(self._direction == 0, normal, self._direction * np.abs(normal))
            offset = np.where(self._closed, offset, open_ended)
        value = np.minimum(np.maximum(self._start + offset, self._low), self._high)
        return value.astype(self._dtype)


class _Integers:
    def __init__(self, leaf: Array) -> None:
        self._leaf = leaf
        low, high = bounds(leaf)
        if leaf.dtype.itemsize >= 4:
            # The ends of a wide dtype mean "no bound", as does a huge number.
            far = min(NO_BOUND, np.iinfo(leaf.dtype).max)
            pairs = [
                _reach(a, b, far)
                for a, b in zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)
            ]
            low, high = (
                np.array([pair[side] for pair in pairs], leaf.dtype).reshape(leaf.shape)
                for side in (0, 1)
            )
        self._low, self._high = low, high

    def __call__(self, rng: np.random.Generator) -> LeafValue:
        leaf = self._leaf
        if not self._low.size:
            return self._low.copy()
        dtype = np.uint8 if leaf.dtype.kind == "b" else leaf.dtype
        drawn = rng.integers(self._low, self._high, leaf.shape, dtype, endpoint=True)
        return np.asarray(drawn, leaf.dtype)[()]


def _reach(low: int, high: int, far: float) -> tuple[int, int]:
    if abs(low) < far and abs(high) < far:
        return low, high
    centre = min(max(0, low), high)
    return max(low, centre - _INTEGER_REACH), min(high, centre + _INTEGER_REACH)


class _OneHot:
    def __init__(self, leaf: OneHotArray) -> None:
        self._leaf = leaf

    def __call__(self, rng: np.random.Generator) -> LeafValue:
        count = self._leaf.num_values
        return (np.arange(count) == rng.integers(count)).astype(self._leaf.dtype)


class _Strings:
    def __init__(self, leaf: StringArray) -> None:
        self._leaf = leaf
        self._rule = (
            leaf if isinstance(leaf, TextArray) else TextArray(1, 8, _LETTERS + _LETTERS.upper())
        )

    def __call__(self, rng: np.random.Generator) -> LeafValue:
        rule, value = self._rule, np.empty(self._leaf.shape, object)
        for index in np.ndindex(value.shape):
            length = rng.integers(rule.min_length, rule.max_length, endpoint=True)
            text = "".join(rule.charset[i] for i in rng.integers(len(rule.charset), size=length))
            value[index] = text if self._leaf.string_type is str else text.encode()
        return value


def _leaf_sampler(path: Path, leaf: Array) -> Any:
    if isinstance(leaf, StringArray):
        return _Strings(leaf)
    if isinstance(leaf, OneHotArray):
        return _OneHot(leaf)
    if not is_numeric(leaf):
        raise SpecError(
            f"cannot sample dtype {leaf.dtype}", "Use a real dtype or a StringArray.", path
        )
    return _Floats(leaf) if is_float(leaf) else _Integers(leaf)


class Sampler(Constant):
    """`sample` for one spec and one shape of leading axes, with all but the drawing done once."""

    def __init__(self, spec: SpecTree, lead: Shape = ()) -> None:
        self._structure, self._lead = Structure(spec), lead
        # A batched spec cannot say that its rows are one-hot, or text of some alphabet.
        kinds = (OneHotArray, TextArray)
        self._by_row = bool(lead) and any(isinstance(x, kinds) for x in self._structure.leaves)
        drawn = Structure(batched(spec, lead)) if lead and not self._by_row else self._structure
        self._leaves = [_leaf_sampler(path, leaf) for path, leaf in drawn.items()]

    def __call__(self, rng: np.random.Generator) -> ValueTree:
        if not self._by_row:
            return self._structure.unflatten([draw(rng) for draw in self._leaves])
        leaves = [np.empty(self._lead + x.shape, x.dtype) for x in self._structure.leaves]
        for index in np.ndindex(self._lead):
            for leaf, draw in zip(leaves, self._leaves, strict=True):
                leaf[(*index, ...)] = draw(rng)
        return self._structure.unflatten(leaves)


def sample(
    spec: SpecTree,
    rng: np.random.Generator | np.random.RandomState | int | None = None,
    batch_shape: BatchShape = (),
) -> ValueTree:
    """Draws a valid, finite value for `spec`, from `rng`, which is a generator or a seed.

    Bounded elements are uniform. Unbounded floats are standard normal, folded at their bound
    if they have one, and unbounded integers stay within 100 of the valid number nearest 0. A
    bound of magnitude 1e10 or more counts as none. Every leaf gets the leading axes `batch_shape`.

    >>> from envkit import specs
    >>> int(sample(specs.DiscreteArray(3), 0)) in (0, 1, 2)
    True
    """
    if isinstance(rng, np.random.RandomState):
        rng = int(rng.randint(2**31))
    return Sampler(spec, leading_shape("sample", batch_shape))(np.random.default_rng(rng))
