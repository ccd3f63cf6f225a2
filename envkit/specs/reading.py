"""Turns loose values into a spec's own types, and refuses those that would lose meaning.

A value is read once, where it enters a layer. The arithmetic behind a reader trusts it.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._types import DType, LeafValue, SpecTree, ValueTree
from envkit.specs.bounds import bounds, dtype_range, is_integer, is_numeric
from envkit.specs.casting import DTYPES, Caster
from envkit.specs.libraries import NUMPY, Library, is_foreign
from envkit.specs.moves import taking_one_move
from envkit.specs.printing import brief
from envkit.specs.structure import Constant, Path, Shape, Structure, ValueFunction

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_SCALARS = frozenset({bool, int, float, *(dtype.type for dtype in DTYPES)})
_ndarray = np.ndarray
_MOST_INDICES = 256


class LeafReader(Caster):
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
        super().__init__(leaf.dtype if dtype is None else dtype, path, owner, field)
        self.shape: Shape = leaf.shape
        self._leaf = leaf
        self._copy = copy
        self._scalar = self.dtype.type
        numeric = is_numeric(leaf)
        # The two dtypes that nearly always come are told by identity, which is faster than a hash.
        self._exact = self.dtype if numeric else None
        self._declared = leaf.dtype if leaf.dtype in self._safe else None
        self._limits = bounds(leaf) if is_integer(leaf) and isinstance(leaf, BoundedArray) else None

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
        if self._own and np.dtype(float) in self._safe and type(self._one * 0.5) is self._own:
            self._floats = frozenset({float, np.float32, np.float64})
        if self._own and self.dtype.kind in "iu":
            self._fits = self._index = least, most = dtype_range(self.dtype)
            if self._limits is not None:
                self._index = max(int(self._limits[0]), least), min(int(self._limits[1]), most)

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

    def in_range(self, array: LeafValue, xp: Library = NUMPY) -> LeafValue:
        """`array`, unless the leaf is an integer one and `array` is outside its bounds."""
        if self._limits is not None and (known := xp.peek(array)) is not None:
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

    def read_in(
        self, xp: Library, value: LeafValue, lead: Shape, action: bool = False
    ) -> LeafValue:
        """As `read` or `read_action`, into JAX or PyTorch. Values that it cannot see pass."""
        if not is_foreign(value):
            return xp.constant((self.read_action if action else self.read)(value, lead))
        self._require_shape(tuple(value.shape), lead)
        array = self.cast(xp.constant(value), xp)
        return self.in_range(array, xp) if action else array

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
            return self._one * float(value)
        if not (kind in _SCALARS or self.shape or lead) and self.as_array(value).size == 1:
            value = self.as_array(value).reshape(())[()]
        return self.read(value, lead)

    def as_array(self, value: LeafValue) -> LeafValue:
        """`value` as an array of whatever shape and dtype it has."""
        try:
            return np.asarray(value, object if self.dtype.kind == "O" else None)
        except (TypeError, ValueError, RuntimeError) as error:
            raise self.error(
                f"NumPy cannot read this {type(value).__name__} ({error})",
                "Give numbers, a regular nested list, or a CPU array that needs no gradient.",
            ) from None

    def _convert(self, value: LeafValue, lead: Shape) -> LeafValue:
        array = self.as_array(value)
        if is_numeric(self._leaf) and array.dtype.kind not in "biuf":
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
        self.functions: list[ValueFunction] = [
            item.read_action if field == "action" else item.read_reward if loose else item.read
            for item in self.leaf_readers
        ]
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
            by_key = dict(zip((key for (key,) in structure.paths), self.functions, strict=True))
            self._kind, self._keyed = type(spec), [(key, by_key[key]) for key in spec]
            self.read = self._read_flat
        if self._is_action:
            self.read = taking_one_move(spec, self.read)

    def leaves(self, value: ValueTree, lead: Shape = ()) -> list[Any]:
        """The value's leaves, read, in dm-tree's order."""
        leaves = self.structure.flatten(value)
        for index, shape, dtype in self._expected:
            leaf = leaves[index]
            if lead or type(leaf) is not _ndarray or leaf.dtype is not dtype or leaf.shape != shape:
                leaves[index] = self.functions[index](leaf, lead)
        return leaves

    def read_in(self, xp: Library, value: ValueTree, lead: Shape) -> ValueTree:
        """`read`, into any library."""
        if xp is NUMPY:
            return self.read(value, lead)
        pairs = zip(self.leaf_readers, self.structure.flatten(value), strict=True)
        return self.structure.unflatten([r.read_in(xp, v, lead, self._is_action) for r, v in pairs])

    def _read_flat(self, value: ValueTree, lead: Shape = ()) -> ValueTree:
        """The usual tree, a dict of arrays, without taking it apart first."""
        if type(value) is not self._kind or len(value) != len(self._keyed):
            return self._read_tree(value, lead)
        result = self._kind()
        try:
            for key, read in self._keyed:
                result[key] = read(value[key], lead)
        except KeyError:
            return self._read_tree(value, lead)
        return result

    def _read_tree(self, value: ValueTree, lead: Shape = ()) -> ValueTree:
        return self.structure.unflatten(self.leaves(value, lead))
