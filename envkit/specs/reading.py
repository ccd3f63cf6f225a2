"""Turns loose values into a spec's own types, and refuses those that would lose meaning."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit.errors import SpecError
from envkit.specs.bounds import bounds, dtype_range, is_integer, is_numeric
from envkit.specs.structure import Constant, Path, Shape, Structure, ValueFunction

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_DTYPES = [np.dtype(code) for code in "?bBhHiIlLqQefd"]
_SCALARS = frozenset({bool, int, float, *(dtype.type for dtype in _DTYPES)})
_ndarray = np.ndarray


def _needs_no_check(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    # Real quantities outgrow float16, so a cast to it is checked; to float32 it is not.
    return np.can_cast(source, target) or (target.kind == "f" and target.itemsize >= 4)


class LeafReader(Constant):
    """Reads values of one leaf, in `dtype` or else the leaf's own.

    With `copy`, the result never shares memory with what came in.
    """

    def __init__(self, leaf: Array, path: Path = (), dtype: Any = None, copy: bool = False) -> None:
        self.shape: Shape = leaf.shape
        self.dtype: np.dtype[Any] = np.dtype(leaf.dtype if dtype is None else dtype)
        self.path = path
        self._leaf = leaf
        self._copy = copy
        self._scalar = self.dtype.type
        numeric = is_numeric(leaf)
        self._safe = frozenset(d for d in _DTYPES if numeric and _needs_no_check(d, self.dtype))
        self._limits = bounds(leaf) if is_integer(leaf) and isinstance(leaf, BoundedArray) else None

        # The rest serves scalars. Multiplying by 1 casts one several times faster than its
        # type's constructor does, wherever NumPy keeps the type.
        self._own = self._scalar if numeric and not self.shape else None
        self._one: Any = self._scalar(1) if self._own else 1
        self._floats: frozenset[type] = frozenset()
        self._fits = self._index = (1, 0)
        if self._own and np.dtype(float) in self._safe and type(self._one * 0.5) is self._own:
            self._floats = frozenset({float, np.float32, np.float64})
        if self._own and self.dtype.kind in "iu":
            self._fits = self._index = least, most = dtype_range(self.dtype)
            if self._limits is not None:
                self._index = max(int(self._limits[0]), least), min(int(self._limits[1]), most)

    def read(self, value: Any, lead: Shape = ()) -> Any:
        """`value` with shape `lead + shape` and the right dtype. Bounds are not checked."""
        kind = type(value)
        if kind is _ndarray:
            if value.shape == (lead + self.shape if lead else self.shape):
                dtype = value.dtype
                if dtype is self.dtype and self._safe:
                    return value.copy() if self._copy else value
                if dtype in self._safe:
                    return value.astype(self.dtype)
        elif not lead:
            if kind is self._own:
                return value
            if kind in self._floats:
                return self._one * float(value)
            if kind in _INTEGERS and self._fits[0] <= int(value) <= self._fits[1]:
                return self._scalar(value)
            is_safe = kind in _SCALARS and self._own and np.dtype(kind) in self._safe
            if is_safe and (kind is not int or abs(value) < 2**63):
                return self._scalar(value)
        return self._convert(value, lead)

    def read_action(self, value: Any, lead: Shape = ()) -> Any:
        """As `read`, and an integer outside its bounds is an error."""
        if self._limits is None:
            return self.read(value, lead)
        kind = type(value)
        if kind in _INTEGERS and not lead and self._index[0] <= int(value) <= self._index[1]:
            return value if kind is self._own else self._scalar(value)
        value = self.read(value, lead)
        low, high = self._limits
        if ((value < low) | (value > high)).any():
            raise self.error(
                f"expected integers from {brief(low)} to {brief(high)}, got {brief(value)}",
                "Choose an action within the spec's bounds.",
            )
        return value

    def read_reward(self, value: Any, lead: Shape = ()) -> Any:
        """As `read`, and an array of size 1 may stand for a scalar."""
        kind = type(value)
        if kind in self._floats and not lead:
            return self._one * float(value)
        if not (kind in _SCALARS or self.shape or lead) and self._as_array(value).size == 1:
            value = self._as_array(value).reshape(())[()]
        return self.read(value, lead)

    def error(self, problem: str, fix: str) -> SpecError:
        return SpecError(problem, fix, self.path)

    def _as_array(self, value: Any) -> Any:
        try:
            return np.asarray(value, object if self.dtype.kind == "O" else None)
        except (TypeError, ValueError, RuntimeError) as error:
            raise self.error(
                f"NumPy cannot read this {type(value).__name__} ({error})",
                "Give numbers, a regular nested list, or a CPU array that needs no gradient.",
            ) from None

    def _convert(self, value: Any, lead: Shape) -> Any:
        array = self._as_array(value)
        if is_numeric(self._leaf) and array.dtype.kind not in "biuf":
            array = self._as_numbers(array, value)
        if array.shape != lead + self.shape:
            raise self.error(
                f"expected shape {lead + self.shape}, got {array.shape}",
                "Reshape the value or correct the spec; nothing is broadcast.",
            )
        if isinstance(self._leaf, StringArray):
            if not all(isinstance(item, self._leaf.string_type) for item in array.flat):
                raise self.error(
                    f"expected {self._leaf.string_type.__name__}, got {brief(array)}",
                    "Give strings, or correct the spec.",
                )
            return array.copy()
        if is_numeric(self._leaf) and array.dtype not in self._safe:
            self.check_fit(array)
        # Always a copy: the array may be a view of a JAX or PyTorch buffer.
        return array.astype(self.dtype)[()]

    def _as_numbers(self, array: Any, value: Any) -> Any:
        # Huge Python ints arrive as objects, and bfloat16 as a dtype of its own.
        if array.dtype.kind == "O":
            readable = all(isinstance(item, (int, float, np.number)) for item in array.flat)
        else:
            readable = array.dtype.kind == "V" and np.can_cast(array.dtype, np.float64)
        if not readable:
            raise self.error(
                f"expected numbers of shape {self.shape}, got {value!r:.60}",
                "Give numbers, or correct the spec.",
            )
        try:
            return array.astype(np.float64)
        except (OverflowError, TypeError):
            raise self.error(f"{value!r:.60} does not fit in any dtype", "Scale it.") from None

    def check_fit(self, array: Any) -> None:
        """Refuses numbers that the dtype would change by more than rounding a float."""
        if not array.size:
            return
        if self.dtype.kind == "f":
            with np.errstate(over="ignore"):
                lost = np.isinf(array.astype(self.dtype)) & np.isfinite(array)
            culprit = array[lost].flat[0] if lost.any() else None
        else:
            if array.dtype.kind == "f" and not (array == np.trunc(array)).all():
                raise self.error(
                    f"expected whole numbers for {self.dtype}, got {brief(array)}",
                    "Round the value, or make the spec floating-point.",
                )
            least, most = dtype_range(self.dtype)
            low, high = array.min().item(), array.max().item()
            culprit = low if low < least else high if high > most else None
        if culprit is not None:
            raise self.error(
                f"{culprit} does not fit in {self.dtype}",
                "Use a wider dtype for this leaf, or scale it first.",
            )


class Reader(Constant):
    """Reads whole values of a spec tree, with one method of `LeafReader` for every leaf."""

    def __init__(self, spec: Any, method: str = "read", copy: bool = False) -> None:
        self.structure = Structure(spec)
        self._functions = [
            getattr(LeafReader(leaf, path, copy=copy), method)
            for path, leaf in self.structure.items()
        ]
        self.read: ValueFunction = self._functions[0] if self.structure.is_leaf else self._read_tree

    def leaves(self, value: Any, lead: Shape = ()) -> list[Any]:
        """The value's leaves, read, in dm-tree's order."""
        pairs = zip(self._functions, self.structure.flatten(value), strict=True)
        return [function(leaf, lead) for function, leaf in pairs]

    def _read_tree(self, value: Any, lead: Shape = ()) -> Any:
        return self.structure.unflatten(self.leaves(value, lead))


def brief(values: Any) -> str:
    """Values on one short line, for messages."""
    flat = np.asarray(values).ravel()
    texts = [str(item) for item in flat[:5]]
    if flat.size == 1 or (flat.size and flat.dtype.kind != "O" and (flat == flat[0]).all()):
        return texts[0]
    return "[" + ", ".join(texts if flat.size <= 5 else [*texts[:4], "..."]) + "]"
