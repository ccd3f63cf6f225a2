"""Compares spec trees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import reads_switches
from envkit._types import SpecTree
from envkit.specs.bounds import bounds, is_numeric, limits, open_bounds
from envkit.specs.kinds import OneHotArray, TextArray
from envkit.specs.printing import as_declared, describe
from envkit.specs.structure import Path, Structure, children, is_namedtuple, map_leaves, path_name


def _summary(node: Any) -> str:
    if isinstance(node, Array):
        return " ".join(as_declared(node))
    return f"{type(node).__name__} of {len(node)}"


def _container(node: Any) -> object:
    if is_namedtuple(node):
        return type(node).__name__, node._fields
    return "mapping" if isinstance(node, Mapping) else isinstance(node, list)


def _kind(leaf: Array) -> tuple[Any, ...]:
    """All that decides which values a leaf holds, but for its bounds and its rule for text."""
    is_one_hot = isinstance(leaf, OneHotArray)
    return leaf.shape, leaf.dtype, getattr(leaf, "string_type", None), is_one_hot


def _bound_difference(first: Array, second: Array) -> str | None:
    for side, a, b in zip(("minimum", "maximum"), limits(first), limits(second), strict=True):
        if a.shape == b.shape and a.tobytes() == b.tobytes():
            continue
        a, b = np.broadcast_to(a, first.shape), np.broadcast_to(b, first.shape)
        differs = (a != b) & ((a == a) | (b == b))  # Two NaNs are the same bound.
        if differs.any():
            if describe(first) != describe(second):
                return f"{_summary(first)} -> {_summary(second)}"
            # The description rounds bounds and shows only the first few.
            at = int(np.flatnonzero(differs)[0])
            return f"{side} of element {at} {a.flat[at]!s} -> {b.flat[at]!s}"
    return None


def _leaf_difference(first: Array, second: Array, names: bool) -> str | None:
    if _kind(first) != _kind(second):
        return f"{_summary(first)} -> {_summary(second)}"
    are_bounded = [isinstance(leaf, BoundedArray) for leaf in (first, second)]
    if is_numeric(first) or all(are_bounded):
        if difference := _bound_difference(first, second):
            return difference
    elif any(are_bounded):  # The dtype has no range to stand in for the missing bounds.
        return f"{_summary(first)} -> {_summary(second)}"
    if isinstance(first, TextArray) and isinstance(second, TextArray):
        rules = [(text.min_length, text.max_length, text.charset) for text in (first, second)]
        if rules[0] != rules[1]:
            return f"text of {rules[0]} -> {rules[1]}"
    if names and first.name != second.name:
        return f"name {first.name!r} -> {second.name!r}"
    return None


def _differences(
    first: SpecTree, second: SpecTree, path: Path, names: bool
) -> Iterator[tuple[Path, str]]:
    if first is second:
        return
    left, right = children(first), children(second)
    if left is None and right is None:
        difference = _leaf_difference(first, second, names)
        if difference:
            yield path, difference
    elif left is None or right is None or _container(first) != _container(second):
        yield path, f"{_summary(first)} -> {_summary(second)}"
    else:
        before, after = dict(left), dict(right)
        for key, child in before.items():
            if key in after:
                yield from _differences(child, after[key], (*path, key), names)
            else:
                yield (*path, key), f"removed {_summary(child)}"
        for key, child in after.items():
            if key not in before:
                yield (*path, key), f"added {_summary(child)}"


@reads_switches
def diff(first: SpecTree, second: SpecTree, *, names: bool = False) -> list[str]:
    """One line for each leaf or container that differs between the specs `first` and `second`.

    Leaves are equal if they hold the same values, whatever their classes: an `Array` has the
    bounds of its dtype. Containers count, with all mapping types as one, as in dm-tree. Spec
    names count only with `names`.

    Pipelines, recorders' folders and snapshots compare specs in this way too.

    >>> diff({"x": Array((2,), "float64")}, {"x": Array((2,), "float32")})
    ['x: (2,) float64 any -> (2,) float32 any']
    """
    for spec in (first, second):
        Structure(spec)  # Refuses what is not a spec.
    found = _differences(first, second, (), names)
    return [f"{path_name(path)}: {text}" if path else text for path, text in found]


@reads_switches
def equal(first: SpecTree, second: SpecTree, *, names: bool = False) -> bool:
    """Whether `diff` finds nothing between `first` and `second`.

    It is stricter than dm_env's `==`, which can overlook bounds. Spec names count only with
    `names`.
    """
    return not diff(first, second, names=names)


# The limit of an int32, even after it has been scaled by a millionth.
_LIKE_A_LIMIT = 1e3


def as_opened(stored: SpecTree, current: SpecTree) -> SpecTree:
    """`stored`, with the leaf of `current` wherever that differs only in having no huge bounds.

    0.1.0 kept an integer's limits as bounds when it cast, joined, scaled or summed the leaf.
    """
    leaves = dict(Structure(current).items())

    def opened(path: Path, old: Any) -> Any:
        new = leaves.get(path)
        if (
            type(old) is not BoundedArray
            or new is None
            or (old.shape, old.dtype) != (new.shape, new.dtype)
        ):
            return old
        sides = zip(bounds(old, float), bounds(new, float), open_bounds(new, float), strict=True)
        fits = all(
            ((a == b) | (np.isinf(c) & (abs(a) >= _LIKE_A_LIMIT))).all() for a, b, c in sides
        )
        return new if fits and (type(new) is BoundedArray or type(new) is Array) else old

    return map_leaves(opened, stored)
