"""The shape of a spec tree, worked out once so that no step has to explore it."""

from __future__ import annotations

import collections
import dataclasses
import enum
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError, name_of_owner

Path = tuple[Hashable, ...]
Shape = tuple[int, ...]
# Takes a value and the shape of its leading batch and time axes.
ValueFunction = Callable[[Any, Shape], Any]

# dict first, since the abstract class is slow to ask.
_MAPPINGS = (dict, Mapping)
_COMMON_LEAVES = frozenset(
    {
        np.ndarray,
        type(None),
        int,
        float,
        *np.sctypeDict.values(),
        Array,
        BoundedArray,
        DiscreteArray,
    }
)
_FIX = "Give the value the structure of its spec."


def path_name(path: Path) -> str:
    """A path as text: `arm/joints/0`."""
    return "/".join(map(key_name, path))


def key_name(key: object) -> str:
    """A key as text. A member of a `str` or `int` enum is its value, as it is in JSON."""
    if type(key) is str:
        return key
    return str(key.value if isinstance(key, enum.Enum) and isinstance(key, (str, int)) else key)


def is_namedtuple(node: object) -> bool:
    return isinstance(node, tuple) and hasattr(node, "_fields")


def children(node: Any) -> list[tuple[Hashable, Any]] | None:
    """A container's (key, child) pairs in dm-tree's order, or None for a leaf."""
    if type(node) in _COMMON_LEAVES:
        return None
    if isinstance(node, _MAPPINGS):
        try:
            keys = sorted(node)
        except TypeError:
            keys = sorted(node, key=repr)
        return [(key, node[key]) for key in keys]
    if is_namedtuple(node):
        return list(zip(node._fields, node, strict=True))
    if isinstance(node, (list, tuple)):
        return list(enumerate(node))
    return None


def mapping_like(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    """`items` in the mapping type of `model`."""
    if type(model) is dict:
        return items
    if isinstance(model, collections.defaultdict):
        return type(model)(model.default_factory, items)
    return type(model)(items)  # type: ignore[call-arg]


def container_like(model: Any, items: dict[Any, Any]) -> Any:
    """A container of the type of `model`, with `items`, which has its keys in their order."""
    if isinstance(model, Mapping):
        return mapping_like(model, {key: items[key] for key in model})
    if is_namedtuple(model):
        return type(model)(*items.values())
    return type(model)(items.values())


def map_leaves(function: Callable[[Path, Any], Any], node: Any, path: Path = ()) -> Any:
    """Replaces each leaf by `function(path, leaf)`. For construction time, not for steps."""
    pairs = children(node)
    if pairs is None:
        return function(path, node)
    return container_like(node, {k: map_leaves(function, v, (*path, k)) for k, v in pairs})


def leaves_with_paths(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """As dm-tree's `flatten_with_path`, which refuses a dict whose keys differ in type."""
    pairs = children(node)
    if pairs is None:
        yield path, node
    else:
        for key, child in pairs:
            yield from leaves_with_paths(child, (*path, key))


def keyed(value: Any, spec: SpecTree) -> Any:
    """Makes a namedtuple or a dataclass a dict wherever the spec is one."""
    if not isinstance(spec, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif is_namedtuple(value):
        value = value._asdict()
    if not isinstance(value, Mapping):
        return value  # The reader says what is wrong with it.
    return {key: keyed(part, spec.get(key)) for key, part in value.items()}


def copy_spec(spec: SpecTree) -> SpecTree:
    """The same leaves, which never change, in new containers, which the caller may edit."""
    if isinstance(spec, Array) or (pairs := children(spec)) is None:
        return spec
    return container_like(spec, {key: copy_spec(child) for key, child in pairs})


class Constant:
    """Base of objects that never change once built, which copies and snapshots share."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self


class Structure(Constant):
    """Takes values apart into leaves, and puts them together, in the layout of one spec.

    Its errors name `owner` and `field`, if it is given them.

    Attributes:
        paths: The path of each leaf, in dm-tree's order.
        leaves: The spec of each leaf, in the same order.
    """

    def __init__(
        self, spec: SpecTree, path: Path = (), owner: object = "", field: str = ""
    ) -> None:
        self._path, self._owner, self._field = path, name_of_owner(owner), field
        pairs = children(spec)
        self.is_leaf = pairs is None
        if pairs is None:
            if not isinstance(spec, Array):
                raise self._error(
                    f"expected a dm_env spec, got {type(spec).__name__}",
                    "Use dm_env.specs.Array or a subclass, in dicts, tuples and lists.",
                )
            self.paths: list[Path] = [path]
            self.leaves: list[Any] = [spec]
            return
        self._keys = [key for key, _ in pairs]
        # An empty container of the same kind, so that later edits of `spec` change nothing.
        self._model = container_like(spec, dict.fromkeys(self._keys))
        # A value of the same type as this needs no closer look.
        self._usual = dict if hasattr(spec, "__missing__") else type(self._model)
        self._is_mapping = isinstance(spec, Mapping)
        self._kinds: Any = _MAPPINGS if self._is_mapping else (tuple, list)
        self._count = len(pairs)
        self._places: Sequence[Any] = self._keys if self._is_mapping else range(self._count)
        self._getter = operator.itemgetter(*self._places) if self._count > 1 else None
        self._children = [Structure(child, (*path, key), owner, field) for key, child in pairs]
        self._is_flat = all(child.is_leaf for child in self._children)
        self._is_sorted_dict = type(spec) is dict and list(spec) == self._keys
        self.paths = [p for child in self._children for p in child.paths]
        self.leaves = [leaf for child in self._children for leaf in child.leaves]

    def items(self) -> list[tuple[Path, Any]]:
        """Each leaf's path and spec."""
        return list(zip(self.paths, self.leaves, strict=True))

    def flatten(self, value: ValueTree) -> list[Any]:
        """The leaves of `value`. Any mapping may stand for a mapping, and a list for a tuple.

        A namedtuple that stands for another is matched by its names.
        """
        if self.is_leaf:
            return [value]
        if type(value) is not self._usual:
            value = self._by_name(value)
        if len(value) != self._count:
            raise self._mismatch(value)
        getter = self._getter
        try:
            parts = [*getter(value)] if getter else [*map(value.__getitem__, self._places)]
        except KeyError:
            raise self._mismatch(value) from None
        if self._is_flat:
            return parts
        return [
            leaf
            for child, part in zip(self._children, parts, strict=True)
            for leaf in child.flatten(part)
        ]

    def _by_name(self, value: Any) -> Any:
        """A container of another type than the spec's, in a form that is safe to index."""
        if not isinstance(value, self._kinds):
            raise self._mismatch(value)
        if self._is_mapping:
            # A defaultdict would make up a missing key.
            return dict(value) if hasattr(value, "__missing__") else value
        if not (is_namedtuple(value) and is_namedtuple(self._model)):
            return value
        if set(value._fields) != set(self._keys):
            raise self._error(f"expected the fields {self._keys}, got {list(value._fields)}")
        return [getattr(value, str(name)) for name in self._keys]

    def unflatten(self, leaves: Sequence[Any]) -> Any:
        """A value with these leaves, in the spec's own container types."""
        return leaves[0] if self.is_leaf else self._build(iter(leaves))

    def check_containers(self, value: ValueTree) -> None:
        """Refuses a list for a tuple and the like, as dm-tree does. `value` must flatten."""
        if self.is_leaf:
            return
        if not self._is_mapping and _kind(value) != _kind(self._model):
            raise self._error(
                f"expected a {type(self._model).__name__}, got a {type(value).__name__}"
            )
        if self._is_flat:
            return
        parts = [value[key] for key in self._keys] if self._is_mapping else value
        for child, part in zip(self._children, parts, strict=True):
            child.check_containers(part)

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self._is_flat:
            items = dict(zip(self._keys, leaves, strict=False))
        else:
            items = {
                key: next(leaves) if child.is_leaf else child._build(leaves)
                for key, child in zip(self._keys, self._children, strict=True)
            }
        return items if self._is_sorted_dict else container_like(self._model, items)

    def _mismatch(self, value: Any) -> SpecError:
        found = type(value).__name__
        if not self._is_mapping:
            size = f" of {len(value)}" if isinstance(value, (tuple, list)) else ""
            problem = f"expected a {type(self._model).__name__} of {len(self._keys)}, got {found}"
            return self._error(problem + size)
        if not isinstance(value, Mapping):
            return self._error(f"expected a mapping with keys {self._keys}, got {found}")
        missing = [key for key in self._keys if key not in value]
        extra = [key for key in value if key not in self._model]
        faults = [f"missing keys {missing}"] * bool(missing)
        faults += [f"unexpected keys {extra}"] * bool(extra)
        return self._error(" and ".join(faults))

    def _error(self, problem: str, fix: str = _FIX) -> SpecError:
        error = SpecError(problem, fix, self._path)
        return error.within(self._owner, self._field) if self._owner else error


def _kind(sequence: Any) -> object:
    if is_namedtuple(sequence):
        return type(sequence).__name__, sequence._fields
    return isinstance(sequence, list)
