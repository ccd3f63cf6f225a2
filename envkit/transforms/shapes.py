"""Transforms that rearrange elements: joining, flattening and adding an axis."""

from __future__ import annotations

import copy
import functools
import inspect
import math
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_numeric, open_bounds, reshaped
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.base import Transform
from envkit.transforms.leafwise import LeafMap, LeafPlan, Leafwise

# Without NumPy's dispatch to other array libraries, which is a quarter of the call.
_concatenate = inspect.unwrap(np.concatenate)
_ndarray = np.ndarray


class Concat(Transform):
    """Joins all leaves into one vector, in dm-tree's order. The inverse splits it again.

    The dtype is by NumPy promotion, and each element keeps its bounds.

    >>> concat = Concat({"b": Array((2,), float), "a": Array((), float)})
    >>> concat({"b": [2, 3], "a": 1}).tolist()
    [1.0, 2.0, 3.0]
    >>> concat.inverse([1, 2, 3])["b"].tolist()
    [2.0, 3.0]

    Attributes:
        slices: Where each leaf lies in the vector, by its path.
    """

    def __init__(self, spec: SpecTree, name: str | None = "state") -> None:
        items = Structure(spec).items()
        if not items:
            raise SpecError("there are no leaves to join", "Leave this wrapper out.")
        for path, leaf in items:
            if not is_numeric(leaf):
                raise SpecError(
                    f"cannot join {type(leaf).__name__} of dtype {leaf.dtype} to numbers",
                    "Choose the numeric leaves by name.",
                    path,
                )
        self._dtype = dtype = np.result_type(*{leaf.dtype for _, leaf in items})
        self.slices: dict[Path, slice] = {}
        self._size = 0
        for path, leaf in items:
            self.slices[path] = slice(self._size, self._size + math.prod(leaf.shape))
            self._size = self.slices[path].stop
        joined = Array((self._size,), dtype, name)
        if any(isinstance(leaf, BoundedArray) for _, leaf in items):
            sides = zip(*(self._bounds_in(leaf, dtype) for _, leaf in items), strict=True)
            low, high = (np.concatenate(side, axis=None) for side in sides)
            joined = bounded((self._size,), dtype, low, high, name)
        super().__init__(spec, joined)
        self._vector = LeafReader(joined)
        self._parts = Reader(spec)
        self._places = [
            (
                index,
                place if leaf.shape else place.start,
                leaf.shape,
                leaf.dtype,
                None if leaf.shape else leaf.dtype.type,
                read,
            )
            for index, ((_, leaf), place, read) in enumerate(
                zip(items, self.slices.values(), self._parts.functions, strict=True)
            )
        ]

    def _bounds_in(self, leaf: Array, dtype: Any) -> tuple[Any, Any]:
        return open_bounds(leaf, dtype)

    def apply(self, value: ValueTree, lead: Shape) -> LeafValue:
        if lead:
            return _concatenate(
                self._as_rows(self._parts.leaves(value, lead), lead), -1, dtype=self._dtype
            )
        vector, parts = np.empty(self._size, self._dtype), self._source.flatten(value)
        for index, place, shape, dtype, scalar, read in self._places:
            part = parts[index]
            if (kind := type(part)) is not scalar and (
                kind is not _ndarray or part.dtype is not dtype or part.shape != shape
            ):
                part = read(part, ())
            vector[place] = part if len(shape) < 2 else part.ravel()
        return vector

    def _into(self, dtype: Any) -> Concat:
        """The same, but that `apply` joins straight into `dtype`."""
        twin = copy.copy(self)
        twin._dtype = dtype
        return twin

    def invert(self, value: LeafValue, lead: Shape) -> ValueTree:
        return self._source.unflatten(self._split(NUMPY, self._vector.read(value, lead), lead))

    def _as_rows(self, parts: list[Any], lead: Shape) -> list[Any]:
        pairs = zip(parts, self.slices.values(), strict=True)
        return [part.reshape((*lead, where.stop - where.start)) for part, where in pairs]

    def _split(self, xp: Library, vector: LeafValue, lead: Shape) -> list[Any]:
        return [
            part.in_range(
                part.cast(xp.copy(vector[..., where].reshape(lead + part.shape))[()], xp), xp
            )
            for part, where in zip(self._parts.leaf_readers, self.slices.values(), strict=True)
        ]

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        if way == "invert":
            vector = self._vector.read_in(xp, value, lead)
            return self._source.unflatten(self._split(xp, vector, lead))
        parts = self._source.flatten(self._parts.read_in(xp, value, lead))
        rows = self._as_rows([xp.astype(part, self._dtype) for part in parts], lead)
        return xp.concat(rows, axis=-1)


class ActionConcat(Concat):
    """Keeps an integer's limits as bounds, since no action beyond them could be sent on."""

    def _bounds_in(self, leaf: Array, dtype: Any) -> tuple[Any, Any]:
        return bounds(leaf, dtype)


def _reshape(shape: Shape, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
    # A copy, since a view would change with a source's reused buffer.
    return value if tuple(value.shape) == lead + shape else xp.copy(value).reshape(lead + shape)


def _reshape_plan(path: Path, leaf: Array, shape: Shape) -> LeafPlan:
    spec = reshaped(leaf, shape)
    return LeafPlan(
        spec,
        LeafMap(LeafReader(leaf, path).read, functools.partial(_reshape, shape)),
        LeafMap(LeafReader(spec, path).read, functools.partial(_reshape, leaf.shape)),
    )


class Flatten(Leafwise):
    """Makes each leaf a vector, and keeps the structure."""

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(
            spec, lambda path, leaf: _reshape_plan(path, leaf, (math.prod(leaf.shape),))
        )


class ExpandScalars(Leafwise):
    """Gives each scalar leaf the shape `(1,)`."""

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(
            spec, lambda path, leaf: None if leaf.shape else _reshape_plan(path, leaf, (1,))
        )
