"""What a snapshot holds, and how one layer's share of it is copied."""

from __future__ import annotations

import copy
import functools
import types
from typing import Any

import numpy as np

from envkit.core.builds import Build
from envkit.core.local_functions import LocalFunction, is_local
from envkit.core.walking import walk
from envkit.errors import UnsupportedError
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.structure import Constant

_ATOMS = frozenset({type(None), bool, int, float, str})
_IMMUTABLE = (type(None), bool, int, float, str, bytes, np.generic, Constant)
_DATA = (*_IMMUTABLE, np.ndarray, list, tuple, dict, set)


class Snapshot:
    """A stack's saved state. Its fields are for `restore` alone, and it is no storage format."""

    def __init__(self, build: Build, state: Any, inner: Any = None) -> None:
        self.build, self.state, self.inner = build, state, inner


def require_snapshot_of(build: Build, snapshot: object) -> None:
    """Refuses a snapshot that a layer with another build has made."""
    if not isinstance(snapshot, Snapshot):
        found = type(snapshot).__name__
    elif snapshot.build is build:
        return
    elif snapshot.build.name != build.name:
        found = snapshot.build.name
    elif snapshot.build.source != build.source:
        found = f"{snapshot.build.source} into {build.source}"
    elif difference := build.difference(snapshot.build):
        found = f"one that was built differently: {difference}"
    else:
        return
    raise ValueError(
        f"{build.name}: cannot restore a snapshot of {found}. "
        "Restore a snapshot into the stack that made it, or one built the same way."
    )


def unsaved_names(layer: object) -> frozenset[str]:
    """The names in the `_unsaved` of the layer's class, and of all its bases."""
    kind: Any = type(layer)
    return _unsaved_by(kind)


@functools.lru_cache(maxsize=1024)
def _unsaved_by(kind: type) -> frozenset[str]:
    lists = (vars(base).get("_unsaved", ()) for base in kind.__mro__)
    return frozenset(n for names in lists for n in ([names] if isinstance(names, str) else names))


def own_state(layer: Any) -> dict[str, Any]:
    """The attributes that a snapshot saves: all but the unsaved ones and the layer's readers."""
    unsaved = unsaved_names(layer)
    return {
        name: value
        for name, value in vars(layer).items()
        if name not in unsaved and (type(value) in _ATOMS or not _is_reader(value))
    }


def _is_reader(value: Any) -> bool:
    holder = value.__self__ if type(value) is types.MethodType else value
    return isinstance(holder, (Reader, LeafReader))


def saving_functions(state: dict[str, Any], layer: Any) -> dict[str, Any]:
    """`state`, with each attribute that is a lambda or a closure in a form that pickles."""
    local = {k: LocalFunction(x, layer, walk(layer)) for k, x in state.items() if is_local(x)}
    return {**state, **local} if local else state


def with_functions(state: Any, layer: Any) -> Any:
    """The reverse of `saving_functions`, for this layer."""
    items = state.items() if type(state) is dict else ()
    local = {k: x.for_attribute(layer, k) for k, x in items if type(x) is LocalFunction}
    return {**state, **local} if local else state


def copy_state(state: dict[str, Any], layer: Any) -> dict[str, Any]:
    """Deep-copies a layer's attributes, but not the layers inside or the objects they own.

    A wrapper that keeps `environment.physics` must still hold the live one after a restore.
    """
    copies = dict(state)
    mutable = [name for name, value in state.items() if not isinstance(value, _IMMUTABLE)]
    if not mutable:
        return copies
    shared = {} if all(_is_flat(state[name]) for name in mutable) else _live_objects(layer)
    for name in mutable:
        try:
            copies[name] = copy.deepcopy(state[name], shared)
        except (TypeError, copy.Error) as error:
            raise UnsupportedError(
                f"{type(layer).__name__} cannot snapshot: its attribute {name!r} cannot be copied "
                f"({error}). To leave it out, set `_unsaved = {{{name!r}}}` on the class."
            ) from None
    return copies


def _is_flat(value: Any) -> bool:
    """Whether it is an array, a dict or a list that can hold no live object."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    items = (*value, *value.values()) if type(value) is dict else value
    return type(value) in (dict, list) and _ATOMS.issuperset(map(type, items))


def _live_objects(layer: Any) -> dict[int, Any]:
    """By their ids: the layer, those inside it, and the objects that those own."""
    found = {id(layer): layer}
    for inner in list(walk(layer))[1:]:
        found[id(inner)] = inner
        for value in getattr(inner, "__dict__", {}).values():
            if type(value) not in _ATOMS and not isinstance(value, _DATA):
                found[id(value)] = value
    return found


def replace_state(item: Any, state: dict[str, Any], layer: Any) -> None:
    """Gives `item`, which is `layer` or an object of it, a copy of saved attributes."""
    attributes = vars(item)
    for name in own_state(item).keys() - state.keys():
        del attributes[name]
    attributes.update(copy_state(with_functions(state, item), layer))
