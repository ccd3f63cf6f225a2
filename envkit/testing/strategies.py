"""Hypothesis strategies for specs and their values. Needs the `hypothesis` extra."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray, StringArray

from envkit._extras import require
from envkit._types import SpecTree
from envkit.specs.bounds import bounds, dtype_range
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.kinds import OneHotArray, TextArray
from envkit.specs.sampling import sample
from envkit.specs.structure import Structure

__all__ = ["array_specs", "environment_specs", "spec_trees", "values"]

st = require("hypothesis.strategies", "hypothesis")

_DTYPES = ("float64", "float32", "int64", "int32", "uint8", "bool", "float16", "int8")
_SHAPES = ((), (1,), (3,), (2, 3), (2, 1, 2), (0,))


class Pair(NamedTuple):
    """Fields out of alphabetical order, to catch code that sorts them."""

    right: Any
    left: Any


def _numbers(dtype: np.dtype[Any], low: Any, high: Any) -> Any:
    if dtype.kind != "f":
        return st.integers(int(low), int(high))
    if low == high:
        return st.just(float(low))
    width = min(dtype.itemsize * 8, 64)
    # Adding 0.0 makes a bound of -0.0 the 0.0 that it equals.
    limits = [None if math.isinf(bound) else float(bound) + 0.0 for bound in (low, high)]
    return st.floats(*limits, allow_nan=False, allow_infinity=False, width=width)


def _bounded_specs(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    least, most = dtype_range(dtype)
    bound = _numbers(dtype, max(least, -1000), min(most, 1000))
    pair = st.tuples(bound, bound).map(sorted)
    if dtype.kind == "f":
        pair |= bound.map(lambda b: [b, most]) | bound.map(lambda b: [least, b])
    size = math.prod(shape)
    each = st.lists(pair, min_size=size, max_size=size).map(
        lambda pairs: np.moveaxis(np.array(pairs, dtype).reshape(*shape, 2), -1, 0)
    )
    return (pair | each).map(lambda ends: BoundedArray(shape, dtype, ends[0], ends[1]))


def array_specs(dtypes: Sequence[Any] = _DTYPES, shapes: Sequence[Any] = _SHAPES) -> Any:
    """Leaf specs: plain, discrete, and bounded on one or both sides, whole or by element.

    Each has one of `dtypes`, and one of `shapes` unless it is discrete.
    """

    def of(pair: tuple[Any, Any]) -> Any:
        shape, dtype = tuple(pair[0]), np.dtype(pair[1])
        options = _bounded_specs(shape, dtype) | st.just(Array(shape, dtype))
        if not shape and dtype.kind in "iu" and dtype != np.int8:  # dm_env refuses int8.
            options |= st.integers(1, 9).map(lambda count: DiscreteArray(count, dtype))
        return options

    return st.tuples(st.sampled_from(shapes), st.sampled_from(dtypes)).flatmap(of)


def spec_trees(leaves: Any = None, max_leaves: int = 5) -> Any:
    """Specs from `leaves`, alone or in dicts, OrderedDicts, tuples, lists and namedtuples.

    A tree has at most `max_leaves` leaves.
    """

    def containers(child: Any) -> Any:
        mappings = st.dictionaries(st.sampled_from("bacd"), child, min_size=1, max_size=3)
        lists = st.lists(child, min_size=1, max_size=3)
        ordered = mappings.map(collections.OrderedDict)
        return mappings | ordered | lists | lists.map(tuple) | st.builds(Pair, child, child)

    leaves = array_specs() if leaves is None else leaves
    return st.recursive(leaves, containers, max_leaves=max_leaves)


def environment_specs(leaves: Any = None) -> Any:
    """`EnvironmentSpec`s with any observations and actions, and scalar rewards and discounts.

    With `leaves`, such as `array_specs(["float32"])`, observations and actions are trees of those,
    and rewards are floats.
    """
    floats = ("float64", "float32")
    discounts = st.sampled_from([BoundedArray((), dtype, 0, 1) for dtype in floats])
    rewards = array_specs((*floats, "int32") if leaves is None else floats, [()])
    return st.builds(EnvironmentSpec, spec_trees(leaves), spec_trees(leaves, 3), rewards, discounts)


def _leaf_values(leaf: Any) -> Any:
    if isinstance(leaf, OneHotArray):
        indices = st.integers(0, leaf.num_values - 1)
        return indices.map(lambda index: np.roll(leaf.generate_value(), index))
    size = math.prod(leaf.shape)
    if isinstance(leaf, TextArray):
        items = [st.text(leaf.charset, min_size=leaf.min_length, max_size=leaf.max_length)]
    elif isinstance(leaf, StringArray):
        items = [st.text() if leaf.string_type is str else st.binary()] * size
    elif size > 64:
        # Element by element, an image would outgrow Hypothesis's buffer.
        return st.integers(0, 2**32 - 1).map(lambda seed: sample(leaf, seed))
    else:
        low, high = (bound.ravel().tolist() for bound in bounds(leaf))
        items = [_numbers(leaf.dtype, *ends) for ends in zip(low, high, strict=True)]
    return st.tuples(*items).map(lambda drawn: np.array(drawn, leaf.dtype).reshape(leaf.shape))


def values(spec: SpecTree) -> Any:
    """Valid, finite values of the tree `spec`, those at the bounds included."""
    structure = Structure(spec)
    return st.tuples(*map(_leaf_values, structure.leaves)).map(structure.unflatten)
