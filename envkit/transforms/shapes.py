"""Transforms that rearrange elements: joining, flattening and adding an axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import Keys, LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_numeric, open_bounds, reshaped
from envkit.specs.keys import chosen_paths
from envkit.specs.namespaces import namespace
from envkit.specs.reading import LeafReader, caster
from envkit.specs.structure import Path, Shape, Structure, ValueFunction, mapping_like
from envkit.transforms.base import Transform, Way
from envkit.transforms.leafwise import LeafPlan, Leafwise
from envkit.transforms.selection import Filter, pruned, require_new_key


class Concat(Transform):
    """Joins all leaves into one vector, in dm-tree's order. The inverse splits it again.

    The leaves are those of `spec`, and the vector's spec is called `name`. The dtype is by NumPy
    promotion, and each element keeps its bounds.

    >>> concat = Concat({"b": Array((2,), float), "a": Array((), float)})
    >>> concat({"b": [2, 3], "a": 1}).tolist()
    [1.0, 2.0, 3.0]
    >>> concat.inverse([1, 2, 3])["b"].tolist()
    [2.0, 3.0]

    Attributes:
        slices: Where each leaf lies in the vector, by its path.
    """

    _exact = True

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
        # The leaves that are not yet vectors of that dtype, with their sizes.
        self._unfit = [
            (index, math.prod(leaf.shape))
            for index, (_, leaf) in enumerate(items)
            if len(leaf.shape) != 1 or leaf.dtype != dtype
        ]
        self._is_idle = self._source.is_leaf and not self._unfit

    def _makes_new_arrays(self, way: Way) -> bool:
        return not self._is_idle

    def _function(self, way: Way) -> ValueFunction | None:
        return None if self._is_idle else getattr(self, way)

    def _bounds_in(self, leaf: Array, dtype: Any) -> tuple[Any, Any]:
        return open_bounds(leaf, dtype)

    def apply(self, value: ValueTree, lead: Shape) -> LeafValue:
        parts = self._source.flatten(value)
        xp = namespace(parts[0])
        for index, size in self._unfit:
            parts[index] = xp.astype(parts[index].reshape((*lead, size)), self._dtype)
        return xp.concat(parts, axis=-1)

    def invert(self, value: LeafValue, lead: Shape) -> ValueTree:
        xp, parts = namespace(value), []
        for where, leaf, cast, in_range in self._splits:
            part = xp.copy(value[..., where].reshape(lead + leaf.shape))[()]
            parts.append(in_range(cast(part, lead)))
        return self._source.unflatten(parts)

    @functools.cached_property
    def _splits(self) -> list[Any]:
        return [
            (self.slices[path], leaf, caster(leaf, path), LeafReader(leaf, path).in_range)
            for path, leaf in self._source.items()
        ]


class ConcatInto(Transform):
    """Joins the leaves under `keys` of a dict into one vector under `into`, and keeps the rest.

    Attributes:
        concat: What joins them.
    """

    _exact = True

    def __init__(self, spec: SpecTree, keys: Keys, into: str) -> None:
        self._chosen = Filter(spec, keys)
        self.concat, self._into = Concat(self._chosen.spec, into), into
        others = set(Structure(spec).paths) - chosen_paths(spec, keys)
        rest = pruned(spec, others) or {}
        if not isinstance(rest, Mapping):
            raise SpecError("expected a dict of specs", "Leave `into` out.")
        require_new_key(rest, into)
        model = spec if isinstance(spec, Mapping) else {}
        super().__init__(spec, mapping_like(model, {**rest, into: self.concat.spec}))
        places = {path: index for index, path in enumerate(self._source.paths)}
        # Where each new leaf comes from. The vector is put after the old leaves.
        self._sources = [-1 if path == (into,) else places[path] for path in self._target.paths]

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        vector = self.concat.apply(self._chosen.apply(value, lead), lead)
        leaves = [*self._source.flatten(value), vector]
        return self._target.unflatten([leaves[index] for index in self._sources])


class ActionConcat(Concat):
    """Keeps an integer's limits as bounds, since no action beyond them could be sent on."""

    def _bounds_in(self, leaf: Array, dtype: Any) -> tuple[Any, Any]:
        return bounds(leaf, dtype)


def _reshape(shape: Shape, value: LeafValue, lead: Shape) -> LeafValue:
    return value.reshape(lead + shape)


def _reshape_plan(leaf: Array, shape: Shape) -> LeafPlan | None:
    if shape == leaf.shape:
        return None
    there, back = (functools.partial(_reshape, each) for each in (shape, leaf.shape))
    return LeafPlan(reshaped(leaf, shape), there, back)


class Flatten(Leafwise):
    """Makes each leaf of `spec` under `keys` a vector, and keeps the structure."""

    _makes_views = True

    def __init__(self, spec: SpecTree, keys: Keys = None) -> None:
        super().__init__(spec, lambda _, leaf: _reshape_plan(leaf, (math.prod(leaf.shape),)), keys)


class ExpandScalars(Leafwise):
    """Gives each scalar leaf of `spec` under `keys` the shape `(1,)`."""

    _makes_views = True

    def __init__(self, spec: SpecTree, keys: Keys = None) -> None:
        super().__init__(spec, lambda _, leaf: _reshape_plan(leaf, leaf.shape or (1,)), keys)
