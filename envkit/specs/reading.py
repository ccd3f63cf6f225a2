"""Turns loose values into a spec's own types, and refuses those that would lose meaning.

A value is read once, where it enters a chain of transforms. The arithmetic behind trusts it.
"""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._types import DType, LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError, name_of_owner
from envkit.specs.bounds import dtype_range, is_integer, is_numeric
from envkit.specs.dtypes import kind_of
from envkit.specs.moves import taking_one_move
from envkit.specs.namespaces import NUMPY, Namespace, as_numpy, is_foreign, namespace, require_held
from envkit.specs.printing import brief
from envkit.specs.structure import Constant, Path, Shape, Structure, ValueFunction

_DTYPES = [np.dtype(code) for code in "?bBhHiIlLqQefd"]
_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_SCALARS = frozenset({bool, int, float, *(dtype.type for dtype in _DTYPES)})
_ndarray = np.ndarray
_MOST_INDICES = 256


@functools.cache
def _safe_sources(target: np.dtype[Any]) -> frozenset[np.dtype[Any]]:
    """The dtypes whose cast to `target` needs no check. Real quantities outgrow float16."""
    takes_all = target.kind == "f" and target.itemsize >= 4
    is_number = kind_of(target) in "biuf"
    return frozenset(d for d in _DTYPES if takes_all or (is_number and np.can_cast(d, target)))


class LeafReader(Constant):
    """Reads values of one leaf, in `dtype` or else the leaf's own.

    With `copy`, the result never shares memory with what came in. Errors name `owner` and `field`.
    """

    def __init__(
        self,
        leaf: Array,
        path: Path = (),
        dtype: DType | None = None,
        copy: bool = False,
        owner: object = "",
        field: str = "",
    ) -> None:
        self.dtype: np.dtype[Any] = np.dtype(leaf.dtype if dtype is None else dtype)
        self.path, self._owner, self._field = path, name_of_owner(owner), field
        self._safe = _safe_sources(self.dtype)
        self.shape: Shape = leaf.shape
        self._leaf = leaf
        self._copy = copy
        self._scalar: Any = self.dtype.type
        numeric = is_numeric(leaf)
        # The two dtypes that nearly always come are told by identity, which is faster than a hash.
        self._exact = self.dtype if numeric else None
        self._declared = leaf.dtype if leaf.dtype in self._safe else None
        is_index = is_integer(leaf) and isinstance(leaf, BoundedArray)
        self._limits = (leaf.minimum, leaf.maximum) if is_index else None

        self._unsigned = None
        if self._limits is not None and self.dtype == leaf.dtype and not self._limits[0].any():
            self._unsigned = self._limits[1].astype(f"u{self.dtype.itemsize}")
        # The rest serves scalars. Multiplying by 1 casts one several times faster than its
        # type's constructor does, wherever NumPy keeps the type.
        self._own = self._scalar if numeric and not self.shape else None
        self._one: Any = self._scalar(1) if self._own else 1
        self._floats: frozenset[type] = frozenset()
        self._fits = self._index = (1, 0)
        # The valid actions met so far. Making a NumPy scalar takes five times as long.
        self._indices: dict[int, Any] = {}
        if (
            self._own
            and np.dtype(float) in self._safe
            and type(operator.mul(self._one, 0.5)) is self._own
        ):
            self._floats = frozenset({float, np.float32, np.float64})
        if self._own and self.dtype.kind in "iu":
            self._fits = self._index = least, most = dtype_range(self.dtype)
            if self._limits is not None:
                self._index = max(int(self._limits[0]), least), min(int(self._limits[1]), most)

    def function_for(self, field: str, loose: bool) -> ValueFunction:
        """The one of the three readings that a field needs."""
        if field == "action":
            return self.read if self._limits is None else self.read_action
        return self.read_reward if loose else self.read

    def read(self, value: LeafValue, lead: Shape = ()) -> LeafValue:
        """`value` with shape `lead + shape` and the right dtype. Bounds are not checked."""
        kind = type(value)
        if kind is _ndarray:
            if value.shape == (lead + self.shape if lead else self.shape):
                dtype = value.dtype
                if dtype is self._exact:
                    return value.copy() if self._copy else value
                if dtype is self._declared or dtype in self._safe:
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

    def read_action(self, value: LeafValue, lead: Shape = ()) -> LeafValue:
        """As `read`, and an integer outside its bounds is an error."""
        if self._limits is None:
            return self.read(value, lead)
        if type(value) in _INTEGERS and not lead:
            if (index := self._indices.get(value)) is not None:
                return index
            if self._index[0] <= int(value) <= self._index[1]:
                index = self._scalar(value)
                if len(self._indices) < _MOST_INDICES:
                    self._indices[int(value)] = index
                return index
        return self.in_range(self.read(value, lead))

    def in_range(self, array: LeafValue) -> LeafValue:
        """`array`, unless the leaf is an integer one and `array` is outside its bounds."""
        if self._limits is not None and (known := namespace(array).peek(array)) is not None:
            low, high = self._limits
            # As unsigned, a negative index is a huge one, so one comparison serves both bounds.
            most = self._unsigned if known.dtype is self.dtype else None
            if most is not None and not np.count_nonzero(known.view(most.dtype) > most):
                return array
            if ((known < low) | (known > high)).any():
                raise self.error(
                    f"expected integers from {brief(low)} to {brief(high)}, got {brief(known)}",
                    "Choose an action within the spec's bounds.",
                )
        return array

    def read_in(self, xp: Namespace, value: LeafValue, lead: Shape) -> LeafValue:
        """As `read`, into JAX or PyTorch. Values that NumPy cannot see go unchecked."""
        if not is_foreign(value):
            value = self.read(value, lead)
            if xp is not NUMPY:
                self.check_held(value, xp.held(self.dtype))
            return xp.constant(value)
        self._require_shape(tuple(value.shape), lead)
        # A wide float takes any number, and a value that has the dtype already fits it.
        is_safe = len(self._safe) == len(_DTYPES) or xp.has_dtype(value, self.dtype)
        known = None if is_safe else xp.peek(value)
        if known is not None:
            if known.dtype not in self._safe:
                self.check_fit(np.asarray(known))
            self.check_held(known, xp.held(self.dtype))
        array = xp.astype(xp.constant(value), self.dtype)
        return xp.copy(array) if self._copy and array is value else array

    def check_fit(self, array: LeafValue) -> None:
        """Refuses numbers that the dtype would change by more than rounding a float."""
        if not array.size:
            return
        if kind_of(self.dtype) == "f":
            with np.errstate(over="ignore"):
                lost = np.isinf(array.astype(self.dtype)) & np.isfinite(array)
            culprit = array[lost].flat[0] if lost.any() else None
        else:
            if kind_of(array.dtype) == "f" and not (array == np.trunc(array)).all():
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

    def check_held(self, array: LeafValue, held: np.dtype[Any]) -> None:
        """Refuses integers that would wrap round in `held`, a library's stand-in for the dtype."""
        try:
            require_held(array, self.dtype, held)
        except SpecError as error:
            raise self.error(error.problem, error.fix) from None

    def error(self, problem: str, fix: str) -> SpecError:
        error = SpecError(problem, fix, self.path)
        return error.within(self._owner, self._field) if self._owner else error

    def _require_shape(self, shape: Shape, lead: Shape) -> None:
        if shape != lead + self.shape:
            raise self.error(
                f"expected shape {lead + self.shape}, got {shape}",
                "Reshape the value or correct the spec; nothing is broadcast.",
            )

    def read_reward(self, value: LeafValue, lead: Shape = ()) -> LeafValue:
        """As `read`, and an array of size 1 may stand for a scalar."""
        kind = type(value)
        if kind in self._floats and not lead:
            return value if kind is self._own else self._one * float(value)
        if not (kind in _SCALARS or self.shape or lead) and self.as_array(value).size == 1:
            value = self.as_array(value).reshape(())[()]
        return self.read(value, lead)

    def as_array(self, value: LeafValue) -> LeafValue:
        """`value` as an array of whatever shape and dtype it has."""
        try:
            return np.asarray(value, object) if self.dtype.kind == "O" else as_numpy(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise self.error(
                f"NumPy cannot read this {type(value).__name__} ({error})",
                "Give numbers, a regular nested list, or a CPU array that needs no gradient.",
            ) from None

    def _convert(self, value: LeafValue, lead: Shape) -> LeafValue:
        array = self.as_array(value)
        if is_numeric(self._leaf) and kind_of(array.dtype) not in "biuf":
            array = self._as_numbers(array, value)
        self._require_shape(array.shape, lead)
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

    def _as_numbers(self, array: LeafValue, value: LeafValue) -> LeafValue:
        # Huge Python ints arrive as objects, and 8-bit floats as dtypes of their own.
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


class _Caster(Constant):
    """A reader's casts, without its look at the shape."""

    def __init__(self, reader: LeafReader) -> None:
        self._reader, self._dtype, self._safe = reader, reader.dtype, reader._safe
        self._declared, self._floats, self._one = reader._declared, reader._floats, reader._one

    def cast(self, value: LeafValue, lead: Shape | None = None) -> LeafValue:
        if (kind := type(value)) is _ndarray:
            if (dtype := value.dtype) is self._dtype:
                return value
            if dtype is self._declared or dtype in self._safe:
                return value.astype(self._dtype)
        elif kind in self._floats:
            return self._one * float(value)
        xp, reader = namespace(value), self._reader
        if lead is None:
            lead = tuple(value.shape[: value.ndim - len(reader.shape)])
        return reader.read(value, lead) if xp is NUMPY else reader.read_in(xp, value, lead)


def caster(leaf: Array, path: Path = (), dtype: DType | None = None) -> Callable[..., LeafValue]:
    """For arithmetic: casts an array of the leaf, within its own library, if the dtype holds it."""
    return _Caster(LeafReader(leaf, path, dtype)).cast


class Reader(Constant):
    """Reads whole values of a spec tree. Its errors name `owner` and `field`.

    Args:
        spec: The tree.
        owner: The layer that reads, or a function's name. Without one, errors name the leaf alone.
        field: With "action", an integer outside its bounds is an error too.
        copy: Results never share memory with what came in.
        loose: An array of size 1 may stand for a scalar, as a source's reward may.
    """

    def __init__(
        self,
        spec: SpecTree,
        owner: object = "",
        field: str = "",
        *,
        copy: bool = False,
        loose: bool = False,
    ) -> None:
        self.structure = structure = Structure(spec, owner=owner, field=field)
        self._is_action = field == "action"
        self.leaf_readers = [
            LeafReader(leaf, path, None, copy, owner, field) for path, leaf in structure.items()
        ]
        self.functions = [item.function_for(field, loose) for item in self.leaf_readers]
        # An array of this shape and dtype has nothing to be read into.
        passes = not copy and not self._is_action
        self._expected = [
            (index, leaf.shape, leaf.dtype if passes and is_numeric(leaf) else None)
            for index, leaf in enumerate(structure.leaves)
        ]
        self.read: ValueFunction = self.functions[0] if structure.is_leaf else self._read_tree
        if (
            type(spec) in (dict, OrderedDict)
            and all(len(path) == 1 for path in structure.paths)
            and len(spec) == len(structure.paths)
        ):
            by_key = dict(zip((key for (key,) in structure.paths), self._expected, strict=True))
            self._kind, self._keyed = type(spec), [(key, *by_key[key]) for key in spec]
            self.read = self._read_flat
        if self._is_action:
            self.read = taking_one_move(spec, self.read)

    def leaves(self, value: ValueTree, lead: Shape = ()) -> list[Any]:
        """The value's leaves, read, in dm-tree's order."""
        if self.structure.is_leaf:
            return [self.functions[0](value, lead)]
        leaves = self.structure.flatten(value)
        for index, shape, dtype in self._expected:
            leaf = leaves[index]
            if lead or type(leaf) is not _ndarray or leaf.dtype is not dtype or leaf.shape != shape:
                leaves[index] = self.functions[index](leaf, lead)
        return leaves

    def read_in(self, xp: Namespace, value: ValueTree, lead: Shape) -> ValueTree:
        """`read`, into any library."""
        if xp is NUMPY:
            return self.read(value, lead)
        leaves = self.structure.flatten(value)
        for index, reader in enumerate(self.leaf_readers):
            leaves[index] = reader.read_in(xp, leaves[index], lead)
            if self._is_action:
                reader.in_range(leaves[index])
        return self.structure.unflatten(leaves)

    def _read_flat(self, value: ValueTree, lead: Shape = ()) -> ValueTree:
        """The usual tree, a dict of arrays, without taking it apart first."""
        if type(value) is not self._kind or len(value) != len(self._keyed):
            return self._read_tree(value, lead)
        result = self._kind()
        try:
            for key, index, shape, dtype in self._keyed:
                leaf = value[key]
                is_read = type(leaf) is _ndarray and leaf.dtype is dtype and leaf.shape == shape
                result[key] = leaf if is_read and not lead else self.functions[index](leaf, lead)
        except KeyError:
            return self._read_tree(value, lead)
        return result

    def _read_tree(self, value: ValueTree, lead: Shape = ()) -> ValueTree:
        return self.structure.unflatten(self.leaves(value, lead))
