"""The base of transforms that treat each leaf by itself, with reading apart from arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array

from envkit._types import LeafValue, SpecTree, ValueTree
from envkit.specs.images import keeping_axes
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Path, Shape, Structure, ValueFunction
from envkit.transforms.base import Transform


class LeafMap(NamedTuple):
    """One leaf's way through a transform. Both functions must pickle.

    Attributes:
        read: A `LeafReader`'s. It checks a loose value, and casts it for the arithmetic.
        compute: The arithmetic, a function of (value, lead, library) that trusts its input. None
            where the cast is all there is.
    """

    read: ValueFunction
    compute: Callable[..., LeafValue] | None = None

    def function(self) -> ValueFunction:
        """Both, one after the other."""
        return self.read if self.compute is None else _InTurn(self.read, self.compute).call

    def run_in(self, xp: Library, value: LeafValue, lead: Shape) -> LeafValue:
        """Both, in JAX or PyTorch."""
        read: Any = self.read
        array = read.__self__.read_in(xp, value, lead, read.__func__ is LeafReader.read_action)
        return array if self.compute is None else self.compute(array, lead, xp)


class _InTurn:
    def __init__(self, read: ValueFunction, compute: Callable[..., LeafValue]) -> None:
        self._read, self._compute = read, compute

    def call(self, value: LeafValue, lead: Shape) -> LeafValue:
        read, compute = self._read, self._compute
        return compute(read(value, lead), lead, NUMPY)


class LeafPlan(NamedTuple):
    """One leaf's new spec, its way there, and its way back if it has one."""

    spec: Array
    apply: LeafMap
    invert: LeafMap | None = None


def read_as_float64(path: Path, leaf: Array) -> ValueFunction:
    return LeafReader(leaf, path, np.float64).read


def action_passes(path: Path, leaf: Array) -> LeafPlan:
    """The plan of an action leaf that keeps its spec, and is only read."""
    reader = LeafReader(leaf, path)
    return LeafPlan(leaf, LeafMap(reader.read), LeafMap(reader.read_action))


class _Tree:
    def __init__(self, structure: Structure, maps: Mapping[int, LeafMap]) -> None:
        self._structure = structure
        self._functions = [(index, item.function()) for index, item in maps.items()]

    def call(self, value: ValueTree, lead: Shape) -> ValueTree:
        leaves = self._structure.flatten(value)
        for index, function in self._functions:
            leaves[index] = function(leaves[index], lead)
        return self._structure.unflatten(leaves)


def _joined(structure: Structure, maps: Mapping[int, LeafMap]) -> ValueFunction:
    return maps[0].function() if structure.is_leaf and maps else _Tree(structure, maps).call


class Leafwise(Transform):
    """Keeps the structure, and treats each leaf as `plan(path, leaf)` says.

    A leaf whose plan is None passes through unread.
    """

    def __init__(self, spec: SpecTree, plan: Callable[[Path, Any], LeafPlan | None]) -> None:
        structure = Structure(spec)
        leaves, forward, backward = list(structure.leaves), {}, {}
        for index, (path, leaf) in enumerate(structure.items()):
            if (item := plan(path, leaf)) is not None:
                leaves[index], forward[index] = keeping_axes(leaf, item.spec), item.apply
                if item.invert is not None:
                    backward[index] = item.invert
        super().__init__(spec, structure.unflatten(leaves))
        self._maps = {"apply": forward, "invert": backward}
        if all(new is old for new, old in zip(leaves, structure.leaves, strict=True)):
            ways = [way for way, maps in self._maps.items() if len(maps) == len(forward)]
            self._idle_ways = [
                w for w in ways if not any(m.compute for m in self._maps[w].values())
            ]
        self._forward = _joined(structure, forward)
        self._backward = _joined(structure, backward) if len(backward) == len(forward) else None
        # Unless a subclass has its own methods, a step is spared the call that they would cost.
        if type(self).apply is Leafwise.apply:
            self.apply = self._forward  # type: ignore[method-assign,assignment]
        if type(self).invert is Leafwise.invert and self._backward is not None:
            self.invert = self._backward  # type: ignore[method-assign,assignment]

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return self._forward(value, lead)

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return (self._backward or super().invert)(value, lead)

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        if way == "invert" and self._backward is None:
            return super().invert(value, lead)
        leaves = self._source.flatten(value)
        for index, item in self._maps[way].items():
            leaves[index] = item.run_in(xp, leaves[index], lead)
        return self._source.unflatten(leaves)
