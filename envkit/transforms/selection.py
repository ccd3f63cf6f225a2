"""Transforms that choose and rename parts of a tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from envkit._arguments import suggestion
from envkit._types import Keys, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import nearest
from envkit.specs.keys import chosen_paths, named_paths
from envkit.specs.namespaces import namespace_in
from envkit.specs.reading import Reader
from envkit.specs.structure import (
    Path,
    Shape,
    Structure,
    children,
    container_like,
    is_namedtuple,
    mapping_like,
)
from envkit.specs.validation import validate
from envkit.transforms.base import Identity, Transform, function_of, is_exact


def pruned(node: Any, chosen: set[Path], path: Path = ()) -> Any:
    """The spec with only the `chosen` leaves, or None if it has none of them."""
    pairs = children(node)
    if pairs is None:
        return node if path in chosen else None
    if all(leaf in chosen for leaf in Structure(node, path).paths) and Structure(node).paths:
        return node
    parts = {key: pruned(child, chosen, (*path, key)) for key, child in pairs}
    order = node if isinstance(node, Mapping) else parts
    kept = {key: parts[key] for key in order if parts[key] is not None}
    if not kept:
        return None
    # Part of a tuple keeps its old indices, or field names, as the keys of a dict.
    return mapping_like(node, kept) if isinstance(node, Mapping) else kept


class Filter(Transform):
    """Keeps the leaves of `spec` under `keys`: top-level keys, or paths such as `arm/angle`."""

    _exact = True

    def __init__(self, spec: SpecTree, keys: Keys) -> None:
        super().__init__(spec, pruned(spec, chosen_paths(spec, keys)))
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


def require_new_key(spec: Mapping[Any, Any], key: Any) -> None:
    if key in (None, ""):
        raise SpecError(f"key must be a name, got {key!r}", "Give one, or leave it out.")
    if key in spec:
        raise SpecError(
            f"already has the key {key!r}", "Move it with RenameObservationWrapper first."
        )


class Rename(Transform):
    """Renames top-level keys of `spec`. `names` maps each old key to its new one."""

    _exact = True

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
    """Takes `key` out of the dict that `spec` describes.

    The inverse fills the other keys from `defaults`, or else with the valid value nearest 0.
    """

    _exact = True

    def __init__(self, spec: SpecTree, key: Any, defaults: Mapping[Any, Any] | None = None) -> None:
        _require_keys(spec, [key, *(defaults or {})])
        super().__init__(spec, spec[key])
        self._key = key
        self._defaults = Reader(spec, copy=True).read({**nearest(spec), **(defaults or {})}, ())
        validate(spec, self._defaults)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return value[self._key]

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        xp = namespace_in(value)
        fills = [
            xp.copy(xp.broadcast_to(leaf, lead + np.shape(leaf)))
            for leaf in self._source.flatten(self._defaults)
        ]
        action = self._source.unflatten(fills)
        return mapping_like(action, {**action, self._key: value})


class _ListAsDict(Transform):
    _exact = True

    def __init__(self, spec: list[SpecTree]) -> None:
        self._keys = [str(index) for index in range(len(spec))]
        super().__init__(spec, dict(zip(self._keys, spec, strict=True)))

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return dict(zip(self._keys, value, strict=True))

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return [value[key] for key in self._keys]


def list_as_dict(spec: SpecTree) -> Transform:
    """Makes a list a dict keyed by its indices as text, and leaves any other spec as it is."""
    return _ListAsDict(spec) if isinstance(spec, list) else Identity(spec)


class OnParts(Transform):
    """Applies a transform of its own to each part that `keys` names, and keeps the rest.

    `transform` builds each from the part's spec.
    """

    _exact = True

    def __init__(self, spec: SpecTree, keys: Keys, transform: Callable[..., Transform]) -> None:
        paths = named_paths(spec, keys)
        if any(a != b and a == b[: len(a)] for a in paths for b in paths):
            raise SpecError("one key lies within another", "Give only one of the two.")
        parts = {path: transform(_part_at(spec, path)) for path in paths}
        new = spec
        for path, part in parts.items():
            new = _replaced(new, path, part.spec)
        super().__init__(spec, new)
        self.parts = list(parts.values())
        functions = ((path, function_of(part, "apply")) for path, part in parts.items())
        self._functions = [(path, function) for path, function in functions if function]
        if not all(map(is_exact, self.parts)):
            self._exact = False

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        for path, function in self._functions:
            value = _replaced(value, path, function(_part_at(value, path), lead))
        return value


def _part_at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = getattr(tree, str(key)) if is_namedtuple(tree) else tree[key]
    return tree


def _replaced(tree: Any, path: Path, part: Any) -> Any:
    """A new tree, with `part` at `path`."""
    if not path:
        return part
    items = dict(children(tree) or ())
    return container_like(tree, {**items, path[0]: _replaced(items[path[0]], path[1:], part)})
