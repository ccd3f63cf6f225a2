"""Transforms that rearrange elements: joining, flattening and adding an axis."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_numeric, reshaped
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.base import LeafPlan, Leafwise, Transform

# Without NumPy's dispatch to other array libraries, which is a quarter of the call.
_concatenate = inspect.unwrap(np.concatenate)
_layout_of = operator.attrgetter("shape", "dtype")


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

    def __init__(self, spec: Any, name: str | None = "state") -> None:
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
            sides = zip(*(bounds(leaf, dtype) for _, leaf in items), strict=True)
            low, high = (np.concatenate(side, axis=None) for side in sides)
            joined = bounded((self._size,), dtype, low, high, name)
        super().__init__(spec, joined)
        self._vector = LeafReader(joined)
        self._readers = [LeafReader(leaf, path, copy=False) for path, leaf in items]
        self._layout = [(leaf.shape, leaf.dtype) for _, leaf in items]
        self._lengths = None
        # For a dict of vectors of one dtype, one look at the result checks every part.
        is_plain = all(len(p) == len(leaf.shape) == 1 and leaf.dtype == dtype for p, leaf in items)
        if is_plain and isinstance(spec, Mapping) and len(spec) == len(items) > 1:
            self._lengths = [leaf.shape[0] for _, leaf in items]
            self._getter = operator.itemgetter(*(path[0] for path, _ in items))

    def apply(self, value: Any, lead: Shape) -> Any:
        if not lead:
            try:
                if self._lengths is None:
                    parts = self._source.flatten(value)
                    if [*map(_layout_of, parts)] == self._layout:
                        return _concatenate(parts, axis=None)
                elif len(value) == len(self._lengths):
                    parts = self._getter(value)
                    if [*map(len, parts)] == self._lengths:
                        vector = _concatenate(parts)
                        if vector.ndim == 1 and vector.dtype is self._dtype:
                            return vector
            except (AttributeError, LookupError, TypeError, ValueError):
                pass  # The readers cast the part, or say what is wrong with it.
        parts = self._source.flatten(value)
        vector = np.empty((*lead, self._size), self._dtype)
        for reader, where, part in zip(self._readers, self.slices.values(), parts, strict=True):
            vector[..., where] = reader.read(part, lead).reshape((*lead, where.stop - where.start))
        return vector

    def invert(self, value: Any, lead: Shape) -> Any:
        vector = self._vector.read(value, lead)
        parts = [
            reader.read_action(vector[..., where].reshape(lead + reader.shape).copy()[()], lead)
            for reader, where in zip(self._readers, self.slices.values(), strict=True)
        ]
        return self._source.unflatten(parts)


class _Reshape:
    def __init__(self, reader: LeafReader, shape: Shape) -> None:
        self._read, self._shape = reader.read, shape

    def __call__(self, value: Any, lead: Shape) -> Any:
        return self._read(value, lead).reshape(lead + self._shape)


def _reshape_plan(path: Path, leaf: Array, shape: Shape) -> LeafPlan:
    spec = reshaped(leaf, shape)
    return LeafPlan(
        spec, _Reshape(LeafReader(leaf, path), shape), _Reshape(LeafReader(spec, path), leaf.shape)
    )


class Flatten(Leafwise):
    """Makes each leaf a vector, and keeps the structure."""

    def __init__(self, spec: Any) -> None:
        super().__init__(
            spec, lambda path, leaf: _reshape_plan(path, leaf, (math.prod(leaf.shape),))
        )


class ExpandScalars(Leafwise):
    """Gives each scalar leaf the shape `(1,)`."""

    def __init__(self, spec: Any) -> None:
        super().__init__(
            spec, lambda path, leaf: None if leaf.shape else _reshape_plan(path, leaf, (1,))
        )
