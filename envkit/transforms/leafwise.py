"""The base of transforms that treat each leaf by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from dm_env.specs import Array

from envkit._types import Keys, SpecTree, ValueTree
from envkit.specs.images import keeping_axes
from envkit.specs.keys import chosen_paths
from envkit.specs.structure import Path, Shape, Structure, ValueFunction
from envkit.transforms.base import Transform, Way


class LeafPlan(NamedTuple):
    """One leaf's new spec, its way there, and its way back. None leaves a value as it is."""

    spec: Array
    apply: ValueFunction | None = None
    invert: ValueFunction | None = None


class Leafwise(Transform):
    """Keeps the structure, and treats each leaf under `keys` as `plan(path, leaf)` says.

    A leaf whose plan is None passes through.
    """

    _exact = True
    _has_inverse = True
    # Whether a leaf's function may return a view of its value.
    _makes_views = False

    def __init__(
        self, spec: SpecTree, plan: Callable[[Path, Any], LeafPlan | None], keys: Keys = None
    ) -> None:
        structure, chosen = Structure(spec), chosen_paths(spec, keys)
        leaves = list(structure.leaves)
        self._ways: dict[Way, list[tuple[int, ValueFunction]]] = {"apply": [], "invert": []}
        for index, (path, leaf) in enumerate(structure.items()):
            if path in chosen and (planned := plan(path, leaf)) is not None:
                leaves[index] = keeping_axes(leaf, planned.spec)
                for way, functions in self._ways.items():
                    if (function := getattr(planned, way)) is not None:
                        functions.append((index, function))
        super().__init__(spec, structure.unflatten(leaves))

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return self._each("apply", value, lead)

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        if not self._has_inverse:
            return super().invert(value, lead)
        return self._each("invert", value, lead)

    def _each(self, way: Way, value: ValueTree, lead: Shape) -> ValueTree:
        leaves = self._source.flatten(value)
        for index, function in self._ways[way]:
            leaves[index] = function(leaves[index], lead)
        return self._source.unflatten(leaves)

    def _makes_new_arrays(self, way: Way) -> bool:
        return len(self._ways[way]) == len(self._source.leaves) and not self._makes_views

    def _function(self, way: Way) -> ValueFunction | None:
        functions = self._ways[way]
        if way == "invert" and not self._has_inverse:
            return self.invert
        if not functions:
            return None
        return functions[0][1] if self._source.is_leaf else getattr(self, way)
