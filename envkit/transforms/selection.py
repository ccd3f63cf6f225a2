"""Transforms that choose and rename parts of a tree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from envkit._arguments import suggestion
from envkit._types import Keys, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import nearest
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.reading import Reader
from envkit.specs.structure import (
    Path,
    Shape,
    Structure,
    children,
    key_name,
    mapping_like,
    path_name,
)
from envkit.specs.validation import validate
from envkit.transforms.base import Identity, Rearranging, Transform


def chosen_paths(spec: SpecTree, keys: Keys) -> set[Path]:
    """The leaves under `keys`, which are top-level keys or paths such as `arm/angle`.

    None chooses every leaf.
    """
    paths = Structure(spec).paths
    if keys is None:
        return set(paths)
    names = [key_name(key) for key in ([keys] if isinstance(keys, (str, int)) else keys)]
    if not names:
        raise SpecError("no keys were given", "Name at least one, or give None for all.")
    under: dict[str, list[Path]] = {}
    for path in paths:
        for depth in range(1, len(path) + 1):
            under.setdefault(path_name(path[:depth]), []).append(path)
    for name in names:
        if name not in under:
            fix = suggestion(name, under) if under else "The spec has no keys; leave them out."
            raise SpecError(f"there is no key {name!r}", fix)
    return {path for name in names for path in under[name]}


def _prune(node: Any, path: Path, chosen: set[Path]) -> Any:
    pairs = children(node)
    if pairs is None:
        return node if path in chosen else None
    if all(leaf in chosen for leaf in Structure(node, path).paths) and Structure(node).paths:
        return node
    pruned = {key: _prune(child, (*path, key), chosen) for key, child in pairs}
    order = node if isinstance(node, Mapping) else pruned
    kept = {key: pruned[key] for key in order if pruned[key] is not None}
    if not kept:
        return None
    # Part of a tuple keeps its old indices, or field names, as the keys of a dict.
    return mapping_like(node, kept) if isinstance(node, Mapping) else kept


class Filter(Rearranging):
    """Keeps the leaves under `keys`: top-level keys, or paths such as `arm/angle`."""

    def __init__(self, spec: SpecTree, keys: Iterable[Any]) -> None:
        super().__init__(spec, _prune(spec, (), chosen_paths(spec, keys)))
        position = {path: index for index, path in enumerate(self._source.paths)}
        self._kept = [position[path] for path in self._target.paths]

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        leaves = self._source.flatten(value)
        return self._target.unflatten([leaves[index] for index in self._kept])


def _require_keys(spec: SpecTree, keys: Iterable[Any]) -> None:
    if not isinstance(spec, Mapping):
        raise SpecError(
            f"expected a dict of specs, got {type(spec).__name__}", "Leave this wrapper out."
        )
    for key in keys:
        if key not in spec:
            raise SpecError(f"there is no key {key!r}", suggestion(key, spec))


class Rename(Rearranging):
    """Renames top-level keys by a mapping from old to new."""

    def __init__(self, spec: SpecTree, names: Mapping[Any, Any]) -> None:
        if not isinstance(names, Mapping) or any(new in (None, "") for new in names.values()):
            raise SpecError(f"expected a mapping of names, got {names!r}", "Give {old: new}.")
        _require_keys(spec, names)
        renamed = {names.get(key, key): child for key, child in spec.items()}
        if len(renamed) != len(spec):
            new = [names.get(key, key) for key in spec]
            twice = next(key for key in new if new.count(key) > 1)
            raise SpecError(f"two keys would be named {twice!r}", "Give each its own name.")
        super().__init__(spec, mapping_like(spec, renamed))
        position = {path: index for index, path in enumerate(self._target.paths)}
        self._moves = [position[(names.get(p[0], p[0]), *p[1:])] for p in self._source.paths]
        self._returns = sorted(range(len(self._moves)), key=self._moves.__getitem__)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        leaves = self._source.flatten(value)
        return self._target.unflatten([leaves[index] for index in self._returns])

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        leaves = self._target.flatten(value)
        return self._source.unflatten([leaves[index] for index in self._moves])


class Select(Transform):
    """Takes one key out of a dict.

    The inverse fills the other keys from `defaults`, or else with the valid value nearest 0.
    """

    def __init__(self, spec: SpecTree, key: Any, defaults: Mapping[Any, Any] | None = None) -> None:
        _require_keys(spec, [key, *(defaults or {})])
        super().__init__(spec, spec[key])
        self._key = key
        self._reader = Reader(spec, field="action")
        self._defaults = Reader(spec, copy=True).read({**nearest(spec), **(defaults or {})}, ())
        validate(spec, self._defaults)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return self._in(NUMPY, "apply", value, lead)

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return self._in(NUMPY, "invert", value, lead)

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        if way == "apply":
            return self._reader.read_in(xp, value, lead)[self._key]
        fills = [
            np.array(np.broadcast_to(leaf, lead + np.shape(leaf)))
            for leaf in self._source.flatten(self._defaults)
        ]
        return self._reader.read_in(xp, {**self._source.unflatten(fills), self._key: value}, lead)


class _ListAsDict(Rearranging):
    def __init__(self, spec: list[SpecTree]) -> None:
        self._keys = [str(index) for index in range(len(spec))]
        super().__init__(spec, dict(zip(self._keys, spec, strict=True)))

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        self._source.flatten(value)  # Refuses another structure.
        return dict(zip(self._keys, value, strict=True))

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        self._target.flatten(value)
        return [value[key] for key in self._keys]


def list_as_dict(spec: SpecTree) -> Rearranging:
    """Makes a list a dict keyed by its indices as text, and leaves any other spec as it is."""
    return _ListAsDict(spec) if isinstance(spec, list) else Identity(spec)
