"""The moves that differ between NumPy, JAX and PyTorch, so that arithmetic is written once.

A namespace has the array API's names, and the few methods of `NumPy` below.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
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
        self.sum = np.add.reduce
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
        return 1 in mask.tobytes() if type(mask) is _ndarray else bool(mask)  # Faster than `any`.

    def surely_all(self, mask: Any) -> bool:
        """True only if the mask is known to be true everywhere."""
        return 0 not in mask.tobytes() if type(mask) is _ndarray else bool(mask)

    def select(self, rows: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
        """`other`, with `chosen` in the masked rows. `chosen` is one row, or has one for each."""
        if not getattr(rows, "ndim", 0):
            return chosen if rows else other
        return self.overwritten(rows, chosen, other.copy())

    def overwritten(self, rows: Any, chosen: LeafValue, new: LeafValue) -> LeafValue:
        """As `select`, for an array that nothing else holds. `chosen` is broadcast."""
        rows = np.asarray(rows)
        new[rows] = chosen if chosen.ndim < new.ndim else chosen[rows]
        return new

    def offsets(self, array: LeafValue, origin: LeafValue) -> LeafValue:
        """`array - origin` in float64, as a new array."""
        if type(array) is not _ndarray:
            return np.float64(array) - origin
        return np.subtract(array, origin, dtype=np.float64)

    def sums(self, array: LeafValue, count: int) -> tuple[LeafValue, LeafValue]:
        """The sums of the values, and of their squares, over the first `count` axes."""
        if not count:
            return array, array * array
        rows = (
            array
            if count == 1
            else array.reshape(math.prod(array.shape[:count]), *array.shape[count:])
        )
        # Unlike `sum`, `einsum` does not warn where infinities cancel.
        return np.einsum("i...->...", rows), np.einsum("i...,i...->...", rows, rows)

    def stack(self, arrays: Sequence[LeafValue], axis: int) -> LeafValue:
        """As `np.stack`, which takes longer to begin. `axis` is negative."""
        shape, place = arrays[0].shape, arrays[0].ndim + 1 + axis
        result = np.empty((*shape[:place], len(arrays), *shape[place:]), arrays[0].dtype)
        for index, array in enumerate(arrays):
            result[at(index, axis)] = array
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
        self._dtypes = self._xp.__array_namespace_info__().dtypes(device=self._device)
        self.is_wide = "float64" in self._dtypes
        self.held: Callable[[DType], np.dtype[Any]] = functools.cache(self._held)  # type: ignore[assignment]
        self._own_dtype: Any = functools.cache(self._own)

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._xp, name)
        vars(self)[name] = lambda *args, **kwargs: function(*map(self._operand, args), **kwargs)
        return vars(self)[name]

    def _operand(self, item: Any) -> Any:
        if type(item) is list:
            return [self._operand(part) for part in item]
        return self.constant(item) if isinstance(item, (np.ndarray, np.generic)) else item

    def _held(self, dtype: DType) -> np.dtype[Any]:
        """The dtype in which this library holds values of `dtype`."""
        name, stand_ins = np.dtype(dtype).name, _JAX_STAND_INS if self.is_jax else _TORCH_STAND_INS
        return np.dtype(name if name in self._dtypes else stand_ins.get(name, name))

    def _own(self, dtype: DType) -> Any:
        """The same, as the library names it."""
        return getattr(self._xp, self.held(dtype).name)

    def has_dtype(self, array: LeafValue, dtype: np.dtype[Any]) -> bool:
        return self.held(dtype) is dtype and array.dtype is self._own_dtype(dtype)

    def constant(self, array: LeafValue) -> LeafValue:
        if is_foreign(array):
            is_here = self._device is None or array.device == self._device
            return array if is_here else self._xp.asarray(array, device=self._device)
        array = np.asarray(array)
        if array.dtype.hasobject:  # Text stays NumPy's.
            return array
        if is_bfloat16(held := self.held(array.dtype)):
            # PyTorch cannot read NumPy's, and float32 holds it exactly.
            return self.astype(self.constant(array.astype(np.float32)), held)
        if held != array.dtype:
            require_held(array, array.dtype, held)
            with np.errstate(over="ignore"):
                array = array.astype(held)
        return self._xp.asarray(array.copy(), device=self._device)

    def from_numpy(self, tree: Any) -> Any:
        kinds = (np.ndarray, np.generic, int, float)
        return map_leaves(lambda _, x: self.constant(x) if isinstance(x, kinds) else x, tree)

    def peek(self, array: LeafValue) -> LeafValue:
        try:
            return as_numpy(array)
        except (TypeError, RuntimeError):
            return None

    def inward(self, low: LeafValue, high: LeafValue) -> tuple[LeafValue, LeafValue]:
        least, most = (saturate(bound, self.held(low.dtype)) for bound in (low, high))
        if kind_of(low.dtype) != "f":
            return least, most
        least = np.where(least < low, np.nextafter(least, np.inf, dtype=least.dtype), least)
        most = np.where(most > high, np.nextafter(most, -np.inf, dtype=most.dtype), most)
        return np.minimum(least, most), most

    def astype(self, array: LeafValue, dtype: DType) -> LeafValue:
        own = self._own_dtype(dtype)
        return array if array.dtype is own else self._xp.astype(array, own, copy=False)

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

    def offsets(self, array: LeafValue, origin: LeafValue) -> LeafValue:
        return self.astype(array, np.float64) - self.constant(origin)

    def sums(self, array: LeafValue, count: int) -> tuple[LeafValue, LeafValue]:
        terms, axes = (array, array * array), tuple(range(count))
        return (self.sum(terms[0], axis=axes), self.sum(terms[1], axis=axes)) if count else terms

    def stack(self, arrays: Sequence[LeafValue], axis: int) -> LeafValue:
        return self._xp.stack([*map(self.constant, arrays)], axis=axis)

    def count(self, mask: Any) -> Any:
        return self._xp.sum(mask)

    def may_hold(self, mask: Any) -> bool:
        known = self.peek(mask)
        return known is None or NUMPY.may_hold(known)

    def surely_all(self, mask: Any) -> bool:
        return not self.may_hold(~mask)

    def select(self, rows: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
        rows = rows.reshape((*rows.shape, *(1,) * (other.ndim - rows.ndim)))
        return self.where(rows, chosen, other)

    overwritten = select

    def shifted(self, window: LeafValue, value: LeafValue, axis: int) -> LeafValue:
        newer = window[(..., slice(1, None), *(slice(None),) * (-1 - axis))]
        return self.concat([newer, self.expand_dims(value, axis=axis)], axis=axis)


def require_held(values: LeafValue, dtype: np.dtype[Any], held: np.dtype[Any]) -> None:
    """Refuses integers of `dtype` that would wrap round in `held`, which a library has for it."""
    if held is dtype or dtype.kind not in "iu" or np.can_cast(dtype, held) or not values.size:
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


_namespaces: dict[object, Foreign] = {}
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
    return _foreign(array)


def _foreign(array: Any) -> Foreign:
    """A PyTorch device keeps its dtypes. JAX's change with a setting."""
    is_tensor = isinstance(array, loaded_class("torch", "Tensor"))
    key = array.device if is_tensor else sys.modules["jax"].dtypes.canonicalize_dtype(float).name
    if (is_tensor, key) not in _namespaces:
        _namespaces[is_tensor, key] = Foreign(array)
    return _namespaces[is_tensor, key]


def namespace_among(leaves: Any) -> Namespace:
    """That of the last of `leaves` that is not NumPy's: in a timestep, of the observation."""
    for leaf in reversed(leaves):
        if type(leaf) not in _NUMPY_TYPES and is_foreign(leaf):
            return _foreign(leaf)
    return NUMPY


def namespace_in(tree: Any) -> Namespace:
    return namespace_among([leaf for _, leaf in leaves_with_paths(tree)])


def as_numpy(value: LeafValue) -> LeafValue:
    """As `np.asarray`, which also reads PyTorch's bfloat16."""
    if not isinstance(value, loaded_class("torch", "Tensor")):
        return np.asarray(value)
    if value.dtype is sys.modules["torch"].bfloat16:
        return value.float().numpy().astype(as_dtype(value.dtype))
    return value.numpy()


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
