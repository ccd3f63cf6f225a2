"""Joins, splits and fills values that have a leading batch axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, default_value
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.structure import Constant, Structure, map_leaves


def batched(spec: Any, size: int, holding: int | None = None) -> Any:
    """The spec of `size` values of `spec`, with bounds widened to hold the number `holding`."""

    def convert(_: object, leaf: Any) -> Any:
        shape = (size, *leaf.shape)
        if isinstance(leaf, StringArray):
            return StringArray(shape, leaf.string_type, leaf.name)
        if not isinstance(leaf, BoundedArray):
            return Array(shape, leaf.dtype, leaf.name)
        low, high = bounds(leaf)
        if holding is not None:
            low, high = np.minimum(low, holding), np.maximum(high, holding)
        return bounded(shape, leaf.dtype, low, high, leaf.name)

    return map_leaves(convert, spec)


class Rows(Constant):
    """Handles batches of values of one spec.

    Attributes:
        blanks: For each leaf, what stands in a row that has no value: `blank`, or a valid value.
    """

    def __init__(self, spec: Any, blank: int | None = None, method: str = "read") -> None:
        self.structure = structure = Structure(spec)
        self.flatten, self.unflatten = structure.flatten, structure.unflatten
        self._reader = Reader(spec, method, copy=True)
        self._leaves = [LeafReader(leaf, path) for path, leaf in structure.items()]
        self._method = method
        if blank is None:
            self.blanks = self.flatten(default_value(spec))
        else:
            self.blanks = [np.full(leaf.shape, blank, leaf.dtype)[()] for leaf in structure.leaves]
        pairs = zip(structure.leaves, self.blanks, strict=True)
        self._blank_rows = [np.full((1, *leaf.shape), value, leaf.dtype) for leaf, value in pairs]

    def read(self, value: Any, count: int) -> Any:
        """A copy of `value`, which has `count` rows, in the spec's dtypes."""
        return self._reader.read(value, (count,))

    def read_one(self, value: Any) -> Any:
        return self._reader.read(value, ())

    def stack(self, values: Sequence[Any]) -> list[Any]:
        """The leaves of the batch whose rows are `values`."""
        parts = [values] if self.structure.is_leaf else zip(*map(self.flatten, values), strict=True)
        return list(map(self._stack_leaf, self._leaves, parts))

    def _stack_leaf(self, reader: LeafReader, items: Sequence[Any]) -> Any:
        if reader.dtype.kind != "O":
            try:
                return reader.read(np.array(items), (len(items),))
            except ValueError:
                pass  # One by one, the odd row is either read or named.
        column = np.empty((len(items), *reader.shape), reader.dtype)
        for index, item in enumerate(items):
            column[index, ...] = getattr(reader, self._method)(item, ())
        return column

    def split(self, leaves: Sequence[Any], count: int) -> list[Any]:
        """The rows of the batch with these leaves, each as one value."""
        if self.structure.is_leaf:
            return list(leaves[0])
        return [self.unflatten([leaf[index] for leaf in leaves]) for index in range(count)]

    def take(self, value: Any, rows: Any) -> Any:
        """The rows that an index, indices or a mask choose."""
        return self.unflatten([leaf[rows] for leaf in self.flatten(value)])

    def take_loose(self, value: Any, mask: Any) -> Any:
        """As `take`, for a caller's value, whose other rows may hold anything."""
        taken = []
        for path, leaf in zip(self.structure.paths, self.flatten(value), strict=True):
            is_list = isinstance(leaf, (list, tuple))
            if not is_list and type(leaf) is not np.ndarray:
                leaf = LeafReader(Array((), float), path)._as_array(leaf)
            shape = (len(leaf),) if is_list else leaf.shape
            if shape[:1] != mask.shape:
                raise SpecError(
                    f"expected a row for each of {len(mask)} members, got shape {shape}",
                    "Give every leaf a leading batch axis; nothing is broadcast.",
                    path,
                )
            taken.append([leaf[i] for i in np.flatnonzero(mask)] if is_list else leaf[mask])
        return self.unflatten(taken)

    def put(self, target: Any, rows: Any, value: Any) -> None:
        """Writes `value` over those rows of `target`."""
        for column, part in zip(self.flatten(target), self.flatten(value), strict=True):
            column[rows] = part

    def blank(self, count: int) -> Any:
        """A batch of `count` blank rows."""
        return self.unflatten([row.repeat(count, 0) for row in self._blank_rows])

    def spread(self, value: Any, mask: Any) -> Any:
        """A batch with the rows of `value` where `mask` is true, and blanks elsewhere."""
        result = self.blank(len(mask))
        self.put(result, mask, value)
        return result
