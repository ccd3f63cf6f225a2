"""The moves that differ between NumPy, JAX and PyTorch, so that arithmetic is written once.

A namespace has the array API's names, and the few methods of `NumPy` below.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from dm_env import StepType

from envkit._extras import loaded_class, require
from envkit._types import DType, LeafValue
from envkit.errors import SpecError
from envkit.specs.bounds import dtype_range, saturate
from envkit.specs.dtypes import as_dtype, is_bfloat16, kind_of
from envkit.specs.structure import leaves_with_paths, map_leaves

# `NUMPY`, or a `Foreign`.
Namespace: TypeAlias = Any

# What stands in for a dtype that a library lacks. PyTorch stores wide unsigned integers, but has
# almost no arithmetic for them.
_JAX_STAND_INS = {"float64": "float32", "int64": "int32", "uint64": "uint32"}
_TORCH_STAND_INS = {"float64": "float32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
_ndarray = np.ndarray
_NUMPY_TYPES = frozenset({_ndarray, bool, float, StepType, type(None), *np.sctypeDict.values()})


class NumPy:
    """NumPy's namespace. One environment's masks are bools, and its rewards are scalars."""

    # Whether there is float64. Without it, every 64-bit dtype narrows to 32 bits.
    is_wide = True

    def __init__(self) -> None:
        self.add, self.subtract = np.add, np.subtract
        self.multiply, self.divide = np.multiply, np.divide
        self.minimum, self.maximum, self.sign, self.round = np.minimum, np.maximum, np.sign, np.rint
        self.tanh, self.atanh = np.tanh, np.arctanh
        self.sum, self.max = np.add.reduce, np.maximum.reduce
        self.argmax, self.concat, self.broadcast_to = np.argmax, np.concatenate, np.broadcast_to
        self.isfinite, self.count = np.isfinite, np.count_nonzero
        self.expand_dims, self.permute_dims = np.expand_dims, np.transpose

    def constant(self, array: LeafValue) -> LeafValue:
        """A NumPy array, ready to meet this library's in an operator."""
        return array

    def from_numpy(self, tree: Any) -> Any:
        """The tree with this library's arrays for NumPy's arrays and Python's numbers."""
        return tree

    def peek(self, array: LeafValue) -> LeafValue:
        """The values as NumPy's, for a check. None where they cannot be read, as under a trace."""
        return array

    def inward(self, low: LeafValue, high: LeafValue) -> tuple[LeafValue, LeafValue]:
        """Bounds that this library can hold, and that lie within these."""
        return low, high

    def astype(self, array: LeafValue, dtype: DType) -> LeafValue:
        """`array` in that dtype, unchecked. It is not copied if it has the dtype already."""
        return array if array.dtype is dtype else array.astype(dtype, copy=False)

    def copy(self, array: LeafValue) -> LeafValue:
        return array.copy() if type(array) is _ndarray else array

    def clip(self, array: LeafValue, low: Any, high: Any) -> LeafValue:
        if type(array) is not _ndarray:
            return min(max(array, low[()]), high[()])
        # `clip` is the faster only once it has made up for a slow start, and it widens bfloat16.
        if array.size < 128 or is_bfloat16(array.dtype):
            return np.minimum(np.maximum(array, low), high)
        return array.clip(low, high)

    def where(self, mask: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
        if type(mask) is _ndarray:
            return np.where(mask, chosen, other)
        return chosen if mask else other

    def may_hold(self, mask: Any) -> bool:
        """False only if the mask is known to be false everywhere."""
        return bool(np.count_nonzero(mask) if type(mask) is _ndarray else mask)

    def surely_all(self, mask: Any) -> bool:
        """True only if the mask is known to be true everywhere."""
        return bool(np.count_nonzero(mask) == mask.size if type(mask) is _ndarray else mask)

    def select(self, rows: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
        """`other`, with `chosen` in the masked rows. `chosen` is one row, or has one for each."""
        if not getattr(rows, "ndim", 0):
            return chosen if rows else other
        rows, result = np.asarray(rows), other.copy()
        result[rows] = chosen if chosen.ndim < other.ndim else chosen[rows]
        return result

    def shifted(self, window: LeafValue, value: LeafValue, axis: int) -> LeafValue:
        """A new window, less its oldest value, and with `value` last. `axis` is negative."""
        if axis == -window.ndim:
            return np.concatenate((window[1:], value[None]))
        result = np.empty(window.shape, window.dtype)
        # One flat move ages every value, and is far faster than a strided one on a last axis.
        # What it smears lands in the newest place.
        if stride := 1 if axis == -1 else math.prod(window.shape[axis + 1 :]):
            result.ravel()[:-stride] = window.ravel()[stride:]
        result[at(-1, axis)] = value
        return result


NUMPY: Namespace = NumPy()


class Foreign:
    """JAX or PyTorch on one device, through array-api-compat. `NumPy` describes each method.

    Any function of the array API is an attribute, and also takes NumPy's arrays as constants.
    """

    def __init__(self, array: Any) -> None:
        compat = require("array_api_compat", "arrays")
        self._xp, self.is_jax = compat.array_namespace(array), compat.is_jax_array(array)
        # JAX moves a constant to its operands by itself, even if they span several devices.
        self._device = None if self.is_jax else compat.device(array)
        self._dtypes = (_dtypes if self.is_jax else _fixed_dtypes)(self._xp, self._device)
        self.is_wide = "float64" in self._dtypes

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._xp, name)
        return lambda *args, **kwargs: function(*map(self._operand, args), **kwargs)

    def _operand(self, item: Any) -> Any:
        if type(item) is list:
            return [self._operand(part) for part in item]
        return self.constant(item) if isinstance(item, (np.ndarray, np.generic)) else item

    def held(self, dtype: DType) -> np.dtype[Any]:
        """The dtype in which this library holds values of `dtype`."""
        name, stand_ins = np.dtype(dtype).name, _JAX_STAND_INS if self.is_jax else _TORCH_STAND_INS
        return np.dtype(name if name in self._dtypes else stand_ins.get(name, name))

    def constant(self, array: LeafValue) -> LeafValue:
        if is_foreign(array):
            is_here = self._device is None or array.device == self._device
            return array if is_here else self._xp.asarray(array, device=self._device)
        array = np.asarray(array)
        if array.dtype.hasobject:  # Text stays NumPy's.
            return array
        require_held(array, array.dtype, held := self.held(array.dtype))
        if is_bfloat16(held):  # PyTorch cannot read NumPy's, and float32 holds it exactly.
            return self.astype(self.constant(array.astype(np.float32)), held)
        with np.errstate(over="ignore"):
            return self._xp.asarray(array.astype(held), device=self._device)

    def from_numpy(self, tree: Any) -> Any:
        kinds = (np.ndarray, np.generic, int, float)
        return map_leaves(lambda _, x: self.constant(x) if isinstance(x, kinds) else x, tree)

    def peek(self, array: LeafValue) -> LeafValue:
        return to_numpy(array)

    def inward(self, low: LeafValue, high: LeafValue) -> tuple[LeafValue, LeafValue]:
        least, most = (saturate(bound, self.held(low.dtype)) for bound in (low, high))
        if kind_of(low.dtype) != "f":
            return least, most
        least = np.where(least < low, np.nextafter(least, np.inf, dtype=least.dtype), least)
        most = np.where(most > high, np.nextafter(most, -np.inf, dtype=most.dtype), most)
        return np.minimum(least, most), most

    def astype(self, array: LeafValue, dtype: DType) -> LeafValue:
        return self._xp.astype(array, getattr(self._xp, self.held(dtype).name), copy=False)

    def copy(self, array: LeafValue) -> LeafValue:
        return self._xp.astype(array, array.dtype, copy=True)

    def clip(self, array: LeafValue, low: Any, high: Any) -> LeafValue:
        if isinstance(low, (np.ndarray, np.generic)) and low.dtype.kind in "iu":
            low, high = self.inward(low, high)  # No value here lies beyond what can be held.
        return self.minimum(self.maximum(array, low), high)

    def sign(self, array: LeafValue) -> LeafValue:
        # For PyTorch, array-api-compat assigns through a mask, which `vmap` cannot batch.
        signs = self._xp.sign(array) if self.is_jax else array.sign()
        return self.where(self.isnan(array), array, signs)

    @contextlib.contextmanager
    def untraced(self) -> Iterator[Namespace]:
        """A namespace whose results can be read, even within a trace. PyTorch has none."""
        with (
            sys.modules["jax"].ensure_compile_time_eval()
            if self.is_jax
            else contextlib.nullcontext()
        ):
            yield self if self.is_jax else NUMPY

    def vmap(self, function: Any) -> Any:
        return sys.modules["jax" if self.is_jax else "torch"].vmap(function)

    def count(self, mask: Any) -> Any:
        return self._xp.sum(mask)

    def may_hold(self, mask: Any) -> bool:
        known = self.peek(mask)
        return known is None or bool(known.any())

    def surely_all(self, mask: Any) -> bool:
        return not self.may_hold(~mask)

    def select(self, rows: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
        rows = rows.reshape((*rows.shape, *(1,) * (other.ndim - rows.ndim)))
        return self.where(rows, chosen, other)

    def shifted(self, window: LeafValue, value: LeafValue, axis: int) -> LeafValue:
        newer = window[(..., slice(1, None), *(slice(None),) * (-1 - axis))]
        return self.concat([newer, self.expand_dims(value, axis=axis)], axis=axis)


def require_held(values: LeafValue, dtype: np.dtype[Any], held: np.dtype[Any]) -> None:
    """Refuses integers of `dtype` that would wrap round in `held`, which a library has for it."""
    if dtype.kind not in "iu" or np.can_cast(dtype, held) or not values.size:
        return
    least, most = dtype_range(held)
    low, high = values.min().item(), values.max().item()
    if low < least or high > most:
        # Only JAX lacks 64 bits, and only PyTorch gives up the sign bit.
        is_jax = held.itemsize < dtype.itemsize
        library, remedy = ("JAX", "Turn on jax_enable_x64") if is_jax else ("PyTorch", "Use NumPy")
        raise SpecError(
            f"{low if low < least else high} does not fit in {held}, {library}'s dtype for {dtype}",
            f"{remedy}, or make the values smaller first.",
        )


def _dtypes(xp: Any, device: Any) -> dict[str, Any]:
    return xp.__array_namespace_info__().dtypes(device=device)


# A PyTorch device keeps its dtypes. JAX's change with a setting.
_fixed_dtypes = functools.cache(_dtypes)
_is_foreign: dict[type, bool] = {}


@functools.cache
def at(index: int, axis: int) -> tuple[Any, ...]:
    """What picks `index` on an axis that is counted from the end."""
    return (..., index, *(slice(None),) * (-1 - axis))


def is_foreign(value: object) -> bool:
    """Whether it is a JAX array, a tracer of one, or a PyTorch tensor."""
    kind = type(value)
    if kind not in _is_foreign:
        packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
        _is_foreign[kind] = hasattr(kind, "shape") and bool(packages & {"jax", "jaxlib", "torch"})
    return _is_foreign[kind]


def is_narrowed_by_jax(array: LeafValue, dtype: np.dtype[Any]) -> bool:
    """Whether it is a JAX array, and JAX's settings keep any such from having `dtype`."""
    if not isinstance(array, loaded_class("jax", "Array")):
        return False
    return bool(sys.modules["jax"].dtypes.canonicalize_dtype(dtype) != dtype)


def namespace(array: object) -> Namespace:
    if type(array) in _NUMPY_TYPES or not is_foreign(array):
        return NUMPY
    return Foreign(array)


def namespace_among(leaves: Any) -> Namespace:
    """That of the last of `leaves` that is not NumPy's: in a timestep, of the observation."""
    for leaf in reversed(leaves):
        if type(leaf) not in _NUMPY_TYPES and is_foreign(leaf):
            return Foreign(leaf)
    return NUMPY


def namespace_in(tree: Any) -> Namespace:
    return namespace_among([leaf for _, leaf in leaves_with_paths(tree)])


def as_numpy(value: LeafValue) -> LeafValue:
    """As `np.asarray`, which also reads PyTorch's bfloat16."""
    if isinstance(value, loaded_class("torch", "Tensor")) and str(value.dtype) == "torch.bfloat16":
        return np.asarray(value.float()).astype(as_dtype(value.dtype))
    return np.asarray(value)


def read_values(array: LeafValue) -> LeafValue:
    """A foreign array as NumPy's, from any device and without gradients. None under a trace."""
    try:
        is_tensor = isinstance(array, loaded_class("torch", "Tensor"))
        return as_numpy(array.detach().cpu() if is_tensor else array)
    except (TypeError, RuntimeError):
        return None


def to_numpy(tree: Any) -> Any:
    """The tree with NumPy's arrays for all others, or None if NumPy cannot read one."""
    try:
        return map_leaves(lambda _, leaf: as_numpy(leaf)[()] if is_foreign(leaf) else leaf, tree)
    except (TypeError, RuntimeError):
        return None
