"""Joins, splits and fills values that have a leading batch axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._types import LeafValue, Mask, SpecTree, TimeStep, ValueTree
from envkit.specs.bounds import bounded, bounds, default_value
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.namespaces import NUMPY, namespace
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.structure import Constant, Shape, ValueFunction, map_leaves

# What stands in a row of each field that has no value. None is any valid value.
BLANKS = (None, None, 0, 1)


def batched(spec: SpecTree, size: int | Shape, holding: int | None = None) -> SpecTree:
    """The spec of `size` values of `spec`, with bounds widened to hold the number `holding`."""

    def convert(_: object, leaf: Any) -> Any:
        shape = (size, *leaf.shape) if isinstance(size, int) else size + leaf.shape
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
    """Handles batches of values of one spec. The other arguments are those of a `Reader`.

    Attributes:
        blanks: For each leaf, what stands in a row that has no value: `blank`, or a valid value.
    """

    def __init__(
        self,
        spec: SpecTree,
        owner: object = "",
        field: str = "",
        blank: int | None = None,
        loose: bool = False,
    ) -> None:
        self.reader = Reader(spec, owner, field, copy=True, loose=loose)
        self.structure = structure = self.reader.structure
        self.flatten, self.unflatten = structure.flatten, structure.unflatten
        self._leaves = Reader(spec, owner, field).leaf_readers
        if blank is None:
            self.blanks = self.flatten(default_value(spec))
        else:
            self.blanks = [np.full(leaf.shape, blank, leaf.dtype)[()] for leaf in structure.leaves]
        pairs = zip(structure.leaves, self.blanks, strict=True)
        self._blank_rows = [np.full((1, *leaf.shape), value, leaf.dtype) for leaf, value in pairs]

    def read(self, value: ValueTree, count: int) -> ValueTree:
        """A copy of `value`, which has `count` rows, in the spec's dtypes."""
        return self.reader.read(value, (count,))

    def read_one(self, value: ValueTree) -> ValueTree:
        return self.reader.read(value, ())

    def stack(self, values: Sequence[Any]) -> list[Any]:
        """The leaves of the batch whose rows are `values`."""
        parts = [values] if self.structure.is_leaf else zip(*map(self.flatten, values), strict=True)
        return list(map(self._stack_leaf, self._leaves, self.reader.functions, parts))

    def _stack_leaf(
        self, reader: LeafReader, read: ValueFunction, items: Sequence[Any]
    ) -> LeafValue:
        if reader.dtype.kind != "O":
            try:
                return reader.read(np.array(items), (len(items),))
            except ValueError:
                pass  # One by one, the odd row is either read or named.
        column = np.empty((len(items), *reader.shape), reader.dtype)
        for index, item in enumerate(items):
            column[index, ...] = read(item, ())
        return column

    def split(self, leaves: Sequence[Any], count: int) -> list[Any]:
        """The rows of the batch with these leaves, each as one value."""
        if self.structure.is_leaf:
            return list(leaves[0])
        return [self.unflatten([leaf[index] for leaf in leaves]) for index in range(count)]

    def take(self, value: ValueTree, rows: Any) -> ValueTree:
        """The rows that an index, indices or a mask choose."""
        return self.unflatten([leaf[rows] for leaf in self.flatten(value)])

    def take_loose(self, value: ValueTree, mask: Mask) -> ValueTree:
        """As `take`, for a caller's value, whose other rows may hold anything."""
        taken = []
        for reader, leaf in zip(self._leaves, self.flatten(value), strict=True):
            is_list = isinstance(leaf, (list, tuple))
            if not is_list and type(leaf) is not np.ndarray:
                leaf = reader.as_array(leaf)
            shape = (len(leaf),) if is_list else leaf.shape
            if shape[:1] != mask.shape:
                raise reader.error(
                    f"expected a row for each of {len(mask)} members, got shape {shape}",
                    "Give every leaf a leading batch axis; nothing is broadcast.",
                )
            taken.append([leaf[i] for i in np.flatnonzero(mask)] if is_list else leaf[mask])
        return self.unflatten(taken)

    def put(self, target: ValueTree, rows: Any, value: ValueTree) -> None:
        """Writes `value` over those rows of `target`."""
        for column, part in zip(self.flatten(target), self.flatten(value), strict=True):
            column[rows] = part

    def blank(self, count: int) -> ValueTree:
        """A batch of `count` blank rows."""
        return self.unflatten([row.repeat(count, 0) for row in self._blank_rows])

    def blank_row(self) -> ValueTree:
        """One blank value, with no leading axis."""
        return self.unflatten([NUMPY.copy(blank) for blank in self.blanks])

    def filled(self, lead: Shape) -> ValueTree:
        """Blank values with these leading axes."""
        return self.unflatten([np.full(lead + blank.shape, blank)[()] for blank in self.blanks])

    def blanked(self, value: ValueTree, rows: Any) -> ValueTree:
        """`value`, of any library, with blanks in the rows of the mask."""
        pairs = zip(self.flatten(value), self.blanks, strict=True)
        return self.unflatten(
            [namespace(x).select(rows, NUMPY.copy(blank), x) for x, blank in pairs]
        )

    def spread(self, value: ValueTree, mask: Mask) -> ValueTree:
        """A batch with the rows of `value` where `mask` is true, and blanks elsewhere."""
        rows = (row.repeat(mask.size, 0) for row in self._blank_rows)
        result = self.unflatten([row.reshape(mask.shape + row.shape[1:]) for row in rows])
        self.put(result, mask, value)
        return result


class FieldRows(NamedTuple):
    """The `Rows` of each field. FIRST rows carry reward 0 and discount 1."""

    observations: Rows
    actions: Rows
    rewards: Rows
    discounts: Rows

    def columns(self, timestep: TimeStep) -> list[LeafValue]:
        """The step type, and then each leaf of the other fields."""
        step_type, reward, discount, observation = timestep
        paid = self.rewards.flatten(reward) + self.discounts.flatten(discount)
        return [step_type, *paid, *self.observations.flatten(observation)]

    def timestep(self, columns: Sequence[LeafValue]) -> TimeStep:
        """The reverse of `columns`."""
        middle = 1 + len(self.rewards.blanks)
        end = middle + len(self.discounts.blanks)
        return TimeStep(
            columns[0],
            self.rewards.unflatten(columns[1:middle]),
            self.discounts.unflatten(columns[middle:end]),
            self.observations.unflatten(columns[end:]),
        )

    @classmethod
    def of(cls, spec: EnvironmentSpec, owner: object, loose: bool = False) -> FieldRows:
        return cls(
            Rows(spec.observations, owner, "observation"),
            Rows(spec.actions, owner, "action"),
            Rows(spec.rewards, owner, "reward", 0, loose),
            Rows(spec.discounts, owner, "discount", 1, loose),
        )
