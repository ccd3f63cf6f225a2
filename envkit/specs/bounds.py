"""Reads the bounds of leaf specs, and builds leaf specs from bounds."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray, StringArray

from envkit._arguments import leading_shape
from envkit._types import BatchShape, DType, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.dtypes import kind_of
from envkit.specs.kinds import OneHotArray, SpaceArray
from envkit.specs.structure import Path, Shape, map_leaves

# Simulators write "no limit" as 1e10 or as the largest float.
NO_BOUND = 1e10


def is_float(leaf: Array) -> bool:
    return kind_of(leaf.dtype) == "f"


def is_integer(leaf: Array) -> bool:
    return leaf.dtype.kind in "iu"


def is_numeric(leaf: Array) -> bool:
    return kind_of(leaf.dtype) in "biuf"


def require_numeric(leaf: Array, path: Path, holder: str) -> None:
    """Refuses a leaf that is not of real numbers, which is all that `holder` can take."""
    if not is_numeric(leaf):
        raise SpecError(
            f"no {holder} holds {leaf!r}",
            "Drop the leaf with FilterObservationWrapper, or turn it into numbers.",
            path,
        )


def is_continuous(leaf: Array) -> bool:
    """Whether every number between the leaf's bounds is valid."""
    return is_float(leaf) and not isinstance(leaf, OneHotArray)


@functools.cache
def dtype_range(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The least and greatest values of a numeric dtype, as Python numbers."""
    if kind_of(dtype) == "f":
        return -np.inf, np.inf
    if dtype.kind == "b":
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def limits(leaf: Array) -> tuple[Any, Any]:
    """A numeric leaf's bounds as it stores them, not broadcast; its dtype's, if it has none."""
    if isinstance(leaf, BoundedArray):
        return leaf.minimum, leaf.maximum
    least, most = dtype_range(leaf.dtype)
    return np.array(least, leaf.dtype), np.array(most, leaf.dtype)


def bounds(leaf: Array, dtype: DType | None = None) -> tuple[Any, Any]:
    """A numeric leaf's bounds as new arrays of its full shape; its dtype's, if it has none."""
    low, high = np.empty(leaf.shape, leaf.dtype), np.empty(leaf.shape, leaf.dtype)
    low[...], high[...] = limits(leaf)
    return (low, high) if dtype is None else (saturate(low, dtype), saturate(high, dtype))


def open_bounds(leaf: Array, dtype: DType) -> tuple[Any, Any]:
    """`bounds` in `dtype`. The limits of a 32- or 64-bit integer mean none, and still do there."""
    low, high = bounds(leaf, dtype)
    if not is_integer(leaf) or leaf.dtype.itemsize < 4:
        return low, high
    (own_low, own_high), most = bounds(leaf), dtype_range(leaf.dtype)[1]
    ends = (np.array(end, dtype) for end in dtype_range(np.dtype(dtype)))
    no_low = own_low <= -most if leaf.dtype.kind == "i" else False
    return np.where(no_low, next(ends), low), np.where(own_high == most, next(ends), high)


def bounded_elements(leaf: Array) -> Any:
    """A mask of the elements that have a real bound on both sides."""
    low, high = open_bounds(leaf, np.float64)
    declared = isinstance(leaf, BoundedArray) or leaf.dtype.itemsize == 1
    return np.asarray((np.abs(low) < NO_BOUND) & (np.abs(high) < NO_BOUND) & declared)


def saturate(values: Any, dtype: DType) -> Any:
    """Casts bounds. Those past the ends of `dtype` stop at its ends."""
    values, dtype = np.asarray(values), np.dtype(dtype)
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype)
    if kind_of(dtype) == "f":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    least, most = dtype_range(dtype)
    # Python compares ints and floats exactly; NumPy does not, near 2**63.
    items = [min(max(item, least), most) for item in values.ravel().tolist()]
    return np.array(items, dtype=object).astype(dtype).reshape(values.shape)


def _compact(bound: Any) -> Any:
    bound = np.asarray(bound)
    if bound.size == 0:
        return np.zeros((), bound.dtype)
    return bound if np.count_nonzero(bound != bound.flat[0]) else bound.flat[0]


def bounded(shape: Shape, dtype: DType, low: Any, high: Any, name: str | None = None) -> Any:
    """A `BoundedArray` whose bounds are single numbers where they can be."""
    low, high = _compact(saturate(low, dtype)), _compact(saturate(high, dtype))
    return BoundedArray(shape, dtype, low, high, name)


def rebuilt(leaf: Array, shape: Shape, dtype: DType, low: Any, high: Any) -> Any:
    """A leaf like `leaf`, bounded only if that was, and of its kind where that still holds."""
    dtype = np.dtype(dtype)
    if not isinstance(leaf, BoundedArray):
        return Array(shape, dtype, leaf.name)
    new = bounded(shape, dtype, low, high, leaf.name)
    if new.shape != leaf.shape:
        return new
    if isinstance(leaf, DiscreteArray):
        return discrete_if_possible(new)
    if isinstance(leaf, SpaceArray) and is_integer(new):
        return SpaceArray(shape, dtype, new.minimum, new.maximum, leaf.name, leaf.space)
    if isinstance(leaf, OneHotArray) and np.all(new.minimum == 0) and np.all(new.maximum == 1):
        return OneHotArray(leaf.num_values, dtype, leaf.name)
    return new


def discrete_if_possible(leaf: BoundedArray) -> Any:
    """The `DiscreteArray` with the same values as `leaf`, or else `leaf`."""
    if leaf.shape or not is_integer(leaf) or leaf.minimum != 0:
        return leaf
    try:
        return DiscreteArray(int(leaf.maximum) + 1, leaf.dtype, leaf.name)
    except ValueError:  # dm_env refuses some counts that the dtype does hold.
        return leaf


def reshaped(leaf: Array, shape: Shape) -> Any:
    """The spec of the leaf's values after `reshape(shape)`."""
    if shape == leaf.shape:
        return leaf
    if isinstance(leaf, StringArray):
        return StringArray(shape, leaf.string_type, leaf.name)
    if not isinstance(leaf, BoundedArray):
        return Array(shape, leaf.dtype, leaf.name)
    low, high = bounds(leaf)
    return rebuilt(leaf, shape, leaf.dtype, low.reshape(shape), high.reshape(shape))


def with_zero(leaf: Array) -> Any:
    """The leaf, widened so that an all-zero value is valid."""
    if not isinstance(leaf, BoundedArray):
        return leaf
    low, high = bounds(leaf)
    if isinstance(leaf, OneHotArray):
        return bounded(leaf.shape, leaf.dtype, low, high, leaf.name)
    zero = np.zeros_like(low)
    return rebuilt(leaf, leaf.shape, leaf.dtype, np.minimum(low, zero), np.maximum(high, zero))


def nearest(spec: SpecTree, number: float = 0) -> ValueTree:
    """The valid value nearest `number`. Text and one-hot leaves get their `generate_value()`."""

    def of(_: object, leaf: Any) -> Any:
        if not is_numeric(leaf) or isinstance(leaf, OneHotArray):
            return leaf.generate_value()
        low, high = bounds(leaf)  # Not by `np.clip`, which widens bfloat16.
        return np.minimum(np.maximum(np.array(number).astype(leaf.dtype), low), high)

    return map_leaves(of, spec)


def default_value(spec: SpecTree, batch_shape: BatchShape = ()) -> ValueTree:
    """Each leaf's `generate_value()`, with the valid number nearest 0 where that is infinite.

    Every leaf of `spec` gets the leading axes `batch_shape`.

    >>> default_value(BoundedArray((2,), float, [-np.inf, 1], np.inf)).tolist()
    [0.0, 1.0]
    """

    def default(_: object, leaf: Any) -> ValueTree:
        value = leaf.generate_value()
        if not is_float(leaf) or np.isfinite(value).all():
            return value
        return np.where(np.isfinite(value), value, nearest(leaf)).astype(leaf.dtype)[()]

    value, lead = map_leaves(default, spec), leading_shape("default_value", batch_shape)
    return (
        map_leaves(lambda _, x: np.broadcast_to(x, lead + x.shape).copy(), value) if lead else value
    )
