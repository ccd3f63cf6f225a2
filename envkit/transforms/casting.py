"""Transforms that change dtypes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import DType, Keys, LeafValue, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import (
    bounds,
    dtype_range,
    is_float,
    is_integer,
    is_numeric,
    nearest,
    open_bounds,
    rebuilt,
)
from envkit.specs.dtypes import as_dtype, kind_of, largest_float
from envkit.specs.namespaces import namespace
from envkit.specs.reading import LeafReader, caster
from envkit.specs.structure import Path, Shape, Structure, ValueFunction
from envkit.transforms.leafwise import LeafPlan, Leafwise


class _ClampedReturn:
    """Casts a float back, and pulls in the values that only the rounding of a bound let out."""

    def __init__(self, path: Path, source: Array, target: Array) -> None:
        self._cast = _CheckedReturn(path, source).invert
        self._exact = bounds(source)
        self._low, self._high = bounds(source, np.float64)
        self._outer_low, self._outer_high = bounds(target, np.float64)
        # Stands in for the clamped elements, whose own values may not fit the dtype.
        self._inside = np.asarray(nearest(source), np.float64)

    def invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        value = xp.astype(value, np.float64)
        low, high = map(xp.constant, xp.inward(self._low, self._high))
        below = (value <= low) & (value >= xp.constant(self._outer_low))
        above = (value >= high) & (value <= xp.constant(self._outer_high))
        rest = self._cast(xp.where(below | above, self._inside, value), lead)
        least, most = xp.inward(*self._exact)
        return xp.copy(xp.where(below, least, xp.where(above, most, rest)))[()]


class _CheckedReturn:
    """Casts back, and refuses an integer outside the bounds that the new dtype could not keep."""

    def __init__(self, path: Path, source: Array) -> None:
        self._cast, self._in_range = caster(source, path), LeafReader(source, path).in_range

    def invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        return self._in_range(self._cast(value, lead))


def _way_back(path: Path, source: Array, target: Array) -> ValueFunction:
    if is_float(target) and isinstance(source, BoundedArray):
        (low, high), (new_low, new_high) = bounds(source, np.float64), bounds(target, np.float64)
        if (new_low < low).any() or (new_high > high).any():
            return _ClampedReturn(path, source, target).invert
        if not is_float(source):
            return _CheckedReturn(path, source).invert
    return caster(target, path, source.dtype)


def _plan(path: Path, leaf: Array, dtype: np.dtype[Any], opens: bool) -> LeafPlan:
    low, high = bounds(leaf)
    if kind_of(dtype) != "f" and is_float(leaf):
        low, high = np.ceil(low), np.floor(high)
    least, most = dtype_range(dtype)
    if kind_of(dtype) == "f":
        least, most = -largest_float(dtype), largest_float(dtype)
    if low.size and ((low > high).any() or low.max().item() > most or high.min().item() < least):
        raise SpecError(f"no {dtype} lies within the bounds", "Scale it first.", path)
    spec = rebuilt(leaf, leaf.shape, dtype, low, high)
    back = _way_back(path, leaf, spec)
    if opens and is_integer(leaf):
        spec = rebuilt(leaf, leaf.shape, dtype, *open_bounds(leaf, dtype))
    return LeafPlan(spec, caster(leaf, path, dtype), back)


def _real_dtype(name: Any) -> np.dtype[Any]:
    try:
        dtype = as_dtype(name)
    except TypeError:
        dtype = np.dtype(object)
    if name is None or kind_of(dtype) not in "biuf":
        raise SpecError(f"{name!r} is not a real dtype", "Give one such as 'float16' or 'uint8'.")
    return dtype


class Cast(Leafwise):
    """Casts every numeric leaf to `dtype`, or by a mapping from old dtypes to new ones.

    Bounds saturate. A value that an integer type or float16 cannot hold is an error, and so is a
    fractional one for an integer type. The inverse casts back, within the old bounds. `keys`
    chooses the leaves of `spec`.

    >>> Cast(Array((), "int64"), "int8")(300)
    Traceback (most recent call last):
    envkit.errors.SpecError: 300 does not fit in int8. Use a wider dtype ...
    """

    _effect = "casts"

    def __init__(self, spec: SpecTree, dtype: DType | Mapping[Any, Any], keys: Keys = None) -> None:
        if isinstance(dtype, Mapping):
            table = {_real_dtype(old): _real_dtype(new) for old, new in dtype.items()}
        else:
            new = _real_dtype(dtype)
            table = {leaf.dtype: new for leaf in Structure(spec).leaves}

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            new = table.get(leaf.dtype, leaf.dtype)
            if not is_numeric(leaf) or new == leaf.dtype:
                return None
            return _plan(path, leaf, new, opens=not isinstance(self, ActionCast))

        super().__init__(spec, plan, keys)


class ActionCast(Cast):
    """Keeps an integer's limits as bounds, since no action beyond them could be sent on."""


class SinglePrecision(Cast):
    """Casts float64 to float32 and int64 to int32. Other dtypes in `spec` stay."""

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(spec, {np.float64: np.float32, np.int64: np.int32})
