"""Finds an array's library, so that one copy of the arithmetic serves NumPy, JAX and PyTorch."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from envkit._extras import require
from envkit._types import DType, LeafValue
from envkit.errors import UnsupportedError
from envkit.specs import on_numpy
from envkit.specs.bounds import saturate
from envkit.specs.structure import leaves_with_paths, map_leaves

# The module `on_numpy`, or a `Foreign`.
Library: TypeAlias = Any
NUMPY: Library = on_numpy

_FOREIGN = ("jax", "jaxlib", "torch")
_NARROWED = {"float64": "float32", "int64": "int32", "uint64": "uint32"}
_is_foreign: dict[type, bool] = {}


def is_foreign(value: object) -> bool:
    """Whether it is a JAX array, a tracer of one, or a PyTorch tensor."""
    kind = type(value)
    if kind not in _is_foreign:
        packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
        _is_foreign[kind] = hasattr(kind, "shape") and not packages.isdisjoint(_FOREIGN)
    return _is_foreign[kind]


def library_of(array: object) -> Library:
    if _is_foreign.get(type(array)) is False or not is_foreign(array):
        return NUMPY
    return Foreign(array)


def library_among(tree: Any) -> Library:
    """The library of the last leaf that is not NumPy's: in a timestep, of the observation."""
    found = [leaf for _, leaf in leaves_with_paths(tree) if is_foreign(leaf)]
    return Foreign(found[-1]) if found else NUMPY


def to_numpy(tree: Any) -> Any:
    """The tree with NumPy's arrays for all others, or None if NumPy cannot read one."""
    try:
        return map_leaves(lambda _, leaf: np.asarray(leaf)[()] if is_foreign(leaf) else leaf, tree)
    except (TypeError, RuntimeError):
        return None


def untraceable(name: str, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} cannot be traced, or run on a GPU or with gradients: {cause}. Apply it first, in "
        f"NumPy, and take only the layers outside it, with above={name}."
    )


class Foreign:
    """JAX or PyTorch on one device, through array-api-compat. `on_numpy` describes each function.

    Any function of the array API is an attribute, and also takes NumPy's arrays as constants.

    Attributes:
        is_wide: Whether there is float64. Without it, every 64-bit dtype narrows to 32.
    """

    def __init__(self, array: Any) -> None:
        compat = require("array_api_compat", "arrays")
        self._xp = compat.array_namespace(array)
        # JAX moves a constant to its operands by itself, even if they span several devices.
        self._device = None if compat.is_jax_array(array) else compat.device(array)
        self._dtypes = self._xp.__array_namespace_info__().dtypes(device=self._device)
        self.is_wide = "float64" in self._dtypes

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._xp, name)
        return lambda *args, **kwargs: function(*map(self._operand, args), **kwargs)

    def _operand(self, item: Any) -> Any:
        if type(item) is list:
            return [self._operand(part) for part in item]
        return self.constant(item) if isinstance(item, (np.ndarray, np.generic)) else item

    def narrowed(self, dtype: DType) -> np.dtype[Any]:
        """The NumPy dtype that stands for `dtype` here."""
        name = np.dtype(dtype).name
        return np.dtype(name if name in self._dtypes else _NARROWED.get(name, name))

    def constant(self, array: LeafValue) -> LeafValue:
        if is_foreign(array):
            return (
                self._xp.asarray(array, device=self._device)
                if self._device is not None and array.device != self._device
                else array
            )
        array = np.asarray(array)
        if array.dtype.hasobject:  # Text stays NumPy's.
            return array
        with np.errstate(over="ignore"):
            return self._xp.asarray(array.astype(self.narrowed(array.dtype)), device=self._device)

    def from_numpy(self, tree: Any) -> Any:
        """The tree with this library's arrays for NumPy's arrays and Python's numbers."""
        kinds = (np.ndarray, np.generic, int, float)
        return map_leaves(lambda _, x: self.constant(x) if isinstance(x, kinds) else x, tree)

    def peek(self, array: LeafValue) -> LeafValue:
        return to_numpy(array)

    def inward(self, low: LeafValue, high: LeafValue) -> tuple[LeafValue, LeafValue]:
        if low.dtype.kind != "f":
            return saturate(low, self.narrowed(low.dtype)), saturate(high, self.narrowed(low.dtype))
        least, most = (saturate(bound, self.narrowed(low.dtype)) for bound in (low, high))
        least = np.where(least < low, np.nextafter(least, np.inf, dtype=least.dtype), least)
        most = np.where(most > high, np.nextafter(most, -np.inf, dtype=most.dtype), most)
        return np.minimum(least, most), most

    def astype(self, array: LeafValue, dtype: DType) -> LeafValue:
        return self._xp.astype(array, getattr(self._xp, self.narrowed(dtype).name), copy=False)

    def copy(self, array: LeafValue) -> LeafValue:
        array = self.constant(array)
        return self._xp.astype(array, array.dtype, copy=True) if is_foreign(array) else array.copy()

    def may_hold(self, mask: Any) -> bool:
        known = self.peek(mask)
        return known is None or bool(known.any())

    def select(self, mask: Any, chosen: LeafValue, other: LeafValue) -> LeafValue:
        mask = mask.reshape((*mask.shape, *(1,) * (other.ndim - mask.ndim)))
        return self.where(mask, chosen, other)

    def put_rows(self, array: LeafValue, mask: Any, value: LeafValue) -> LeafValue:
        return self.select(mask, value, array)

    def shifted(self, frames: LeafValue, frame: LeafValue, after: int) -> LeafValue:
        newer = frames[(..., slice(1, None), *(slice(None),) * after)]
        return self.concat([newer, self.expand_dims(frame, axis=-1 - after)], axis=-1 - after)

    def put_slot(self, ring: LeafValue, slot: LeafValue, value: LeafValue) -> LeafValue:
        is_slot = slot[..., None] == self.constant(np.arange(ring.shape[slot.ndim]))
        return self.select(is_slot, self.expand_dims(value, axis=slot.ndim), ring)

    def get_slot(self, ring: LeafValue, slot: LeafValue) -> LeafValue:
        axis = slot.ndim
        index = slot.reshape((*slot.shape, *(1,) * (ring.ndim - axis)))
        index = self.broadcast_to(index, (*slot.shape, 1, *ring.shape[axis + 1 :]))
        return self.squeeze(self.take_along_axis(ring, index, axis=axis), axis=axis)
