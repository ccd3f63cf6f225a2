"""NumPy as the arithmetic sees it: the array API's names, and the few moves that state needs.

`libraries.Foreign` offers the same for JAX and PyTorch. Only here is state written in place.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._types import DType, LeafValue

is_wide = True

add, multiply, minimum, maximum, where = np.add, np.multiply, np.minimum, np.maximum, np.where
round, tanh, atanh, sign, sqrt, isfinite = (
    np.rint,
    np.tanh,
    np.arctanh,
    np.sign,
    np.sqrt,
    np.isfinite,
)
argmax, sum, max, take = np.argmax, np.sum, np.max, np.take
concat, expand_dims, broadcast_to = np.concatenate, np.expand_dims, np.broadcast_to
# The ufunc behind `np.clip`, which on a few elements takes a sixth of that function's time.
_UFUNCS = sys.modules.get("numpy._core.umath") or sys.modules.get("numpy.core.umath")
clip = getattr(_UFUNCS, "clip", np.clip)
_NEWEST = [(..., -1, *(slice(None),) * after) for after in range(65)]


def constant(array: LeafValue) -> LeafValue:
    """A NumPy array, ready to meet this library's in an operator."""
    return array


def peek(array: LeafValue) -> LeafValue:
    """The values as NumPy's, for a check; None where they cannot be read, as under a trace."""
    return array


def inward(low: LeafValue, high: LeafValue) -> tuple[LeafValue, LeafValue]:
    """Bounds that this library can hold, and that lie within these."""
    return low, high


def astype(array: LeafValue, dtype: DType) -> LeafValue:
    return array if array.dtype == dtype else array.astype(dtype)


def copy(array: LeafValue) -> LeafValue:
    return array.copy()


def permute_dims(array: LeafValue, order: Sequence[int]) -> LeafValue:
    return array.transpose(order).copy()


def may_hold(mask: Any) -> bool:
    """False only if the mask is known to be false in every row."""
    return bool(np.count_nonzero(mask) if type(mask) is np.ndarray else mask)


def select(mask: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
    """`chosen` in the rows of `mask`, and elsewhere `other`, which has the result's shape."""
    if type(mask) is not np.ndarray:
        return chosen if mask else other
    return np.where(mask.reshape(mask.shape + (1,) * (other.ndim - mask.ndim)), chosen, other)


def put_rows(array: LeafValue, mask: Any, value: LeafValue) -> LeafValue:
    """`array` with `value` in the rows of `mask`. `value` is one row, or has one for each."""
    if type(mask) is not np.ndarray:
        return np.broadcast_to(value, array.shape).copy() if mask else array
    array[mask] = value if value.ndim < array.ndim else value[mask]
    return array


def shifted(frames: LeafValue, frame: LeafValue, after: int) -> LeafValue:
    """`frames` without its oldest, and with `frame`. Their axis has `after` others behind it."""
    shift = math.prod(frames.shape[-after:]) if after else 1
    if shift:
        # One flat move ages every frame; what it smears lands in the newest slot.
        flat = frames.reshape(-1)
        flat[:-shift] = flat[shift:]
    frames[_NEWEST[after] if after or frames.ndim > 1 else (-1, ...)] = frame
    return frames


def put_slot(ring: LeafValue, slot: LeafValue, value: LeafValue) -> LeafValue:
    """`ring`, whose slots are on the axis after the rows, with `value` in each row's `slot`."""
    ring[(*_rows(slot), slot, ...)] = value
    return ring


def get_slot(ring: LeafValue, slot: LeafValue) -> LeafValue:
    """A copy of each row's `slot`."""
    value = np.array(ring[(*_rows(slot), slot, ...)])
    return value if value.dtype.hasobject else value[()]


def _rows(slot: LeafValue) -> tuple[Any, ...]:
    return np.indices(slot.shape, sparse=True) if slot.ndim else ()
