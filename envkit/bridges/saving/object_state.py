"""Saves the attributes of plain Python objects, and puts them back in place."""

from __future__ import annotations

import copy
import operator
import pickle
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit.core.local_functions import LocalFunction, is_local
from envkit.errors import UnsupportedError

# The types that hold nothing and need no copy. A bare object is a marker, known by its identity.
ATOMS = frozenset(
    {object, type(None), bool, int, float, str, bytes, np.float64, np.float32, np.int64}
)


class _Slot:
    """Stands for a live object in saved state, which may be restored into another stack."""


class View(NamedTuple):
    """An array that lies in the memory of `holder`, or of the array at its attribute `path`."""

    array: Any
    holder: Any
    path: str
    # The offset, shape, strides and dtype.
    form: tuple[Any, ...]

    @classmethod
    def of(cls, array: Any, holder: Any, path: str = "") -> View:
        offset = array.ctypes.data - _memory(holder, path).ctypes.data
        return cls(array, holder, path, (offset, array.shape, array.strides, array.dtype))


def _memory(holder: Any, path: str) -> Any:
    return operator.attrgetter(path)(holder) if path else holder


class ObjectState(NamedTuple):
    """What `save_objects` returns."""

    kinds: list[str]
    slots: list[_Slot]
    generators: list[tuple[_Slot, list[tuple[int, str]], Any]]
    attributes: list[dict[str, Any]]
    functions: dict[tuple[int, str], LocalFunction]
    views: Sequence[View]
    # Each object's attribute names, with those that were ignored.
    names: list[set[str]]


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return "legacy", generator.get_state(legacy=False), None
    bits = generator.bit_generator
    return "new", bits.state, getattr(bits.seed_seq, "state", None)


def set_generator(generator: Any, saved: Any) -> Any:
    """`generator` in the saved state, or a new one if it is of another kind."""
    kind, state, seeds = saved
    legacy, bits = kind == "legacy", getattr(np.random, state["bit_generator"])
    cls = np.random.RandomState if legacy else np.random.Generator
    held = getattr(generator, "_bit_generator", None)
    if type(generator) is not cls or type(held) is not bits:
        generator = cls(bits())
    if legacy:
        generator.set_state(state)
    else:
        # What `spawn` gives follows from the seeds, and from how often it has been called.
        if seeds and repr(getattr(generator.bit_generator.seed_seq, "state", None)) != repr(seeds):
            generator.bit_generator.__init__(np.random.SeedSequence(**seeds))
        generator.bit_generator.state = state
    return generator


def _copied(owner: Any, name: str, value: Any, memo: dict[int, Any]) -> Any:
    if type(value) in ATOMS:
        return value
    try:
        return copy.deepcopy(value, memo)
    except (TypeError, ValueError, RuntimeError, copy.Error, pickle.PicklingError) as error:
        raise UnsupportedError(
            f"{type(owner).__name__} cannot snapshot: its attribute {name!r} cannot be copied "
            f"({error}). Give it snapshot() and restore(snapshot)."
        ) from None


def save_objects(
    objects: Sequence[Any],
    ignores: Callable[[Any, str, Any], bool],
    shared: Sequence[Any] = (),
    views: Sequence[View] = (),
) -> ObjectState:
    """Copies the attributes of `objects`, but for those that `ignores(object, name, value)`.

    References to `objects`, to their generators and to `shared` stay references, at any depth.
    Each of `views` is a view again after a restore.
    """
    slots = [_Slot() for _ in (*objects, *shared)]
    memo: dict[int, Any] = dict(zip(map(id, (*objects, *shared)), slots, strict=True))
    memo.update({id(view.array): _Slot() for view in views})
    saved_views = [
        view._replace(array=memo[id(view.array)], holder=copy.deepcopy(view.holder, memo))
        for view in views
    ]
    contents = [
        {name: value for name, value in [*vars(item).items()] if not ignores(item, name, value)}
        for item in objects
    ]
    generators: dict[int, Any] = {}
    functions = {}
    for index, attributes in enumerate(contents):
        for name, value in [pair for pair in attributes.items() if type(pair[1]) not in ATOMS]:
            if type(value) in (np.random.Generator, np.random.RandomState):
                if id(value) not in generators:
                    memo[id(value)] = slot = _Slot()
                    generators[id(value)] = slot, [], generator_state(value)
                generators[id(value)][1].append((index, name))
            elif is_local(value):
                functions[index, name] = LocalFunction(value, objects[index], [*objects, *shared])
                del attributes[name]
    copies = [
        {name: _copied(item, name, value, memo) for name, value in attributes.items()}
        for item, attributes in zip(objects, contents, strict=True)
    ]
    kinds = [type(item).__name__ for item in objects]
    names = [set(vars(item)) for item in objects]
    return ObjectState(kinds, slots, [*generators.values()], copies, functions, saved_views, names)


def require_loadable(objects: Sequence[Any], state: ObjectState) -> dict[tuple[int, str], Any]:
    """Refuses what `load_objects` would, and returns the functions that it would put in place."""
    kinds = [type(item).__name__ for item in objects]
    if kinds != state.kinds:
        raise ValueError(
            f"Cannot restore a snapshot of {'/'.join(state.kinds)} into {'/'.join(kinds)}. "
            "Restore a snapshot into the stack that made it."
        )
    return {
        (index, name): function.for_attribute(objects[index], name)
        for (index, name), function in state.functions.items()
    }


def load_objects(
    objects: Sequence[Any],
    state: ObjectState,
    ignores: Callable[[Any, str, Any], bool],
    shared: Sequence[Any] = (),
) -> None:
    """The reverse of `save_objects`, into the same objects or ones built the same way."""
    functions = require_loadable(objects, state)
    memo: dict[int, Any] = dict(zip(map(id, state.slots), (*objects, *shared), strict=False))
    for slot, holder, path, (offset, shape, strides, dtype) in state.views:
        memory = _memory(copy.deepcopy(holder, memo), path)
        memo[id(slot)] = np.ndarray(shape, dtype, memory, offset, strides)
    used: set[int] = set()
    for slot, ((index, name), *_), saved in state.generators:
        live = vars(objects[index]).get(name)
        memo[id(slot)] = set_generator(None if id(live) in used else live, saved)
        used.add(id(live))
    for item, saved, names in zip(objects, state.attributes, state.names, strict=True):
        attributes = vars(item)
        for name in attributes.keys() - names:
            value = attributes[name]
            if not (ignores(item, name, value) or isinstance(value, types.FunctionType)):
                del attributes[name]
        for name, value in saved.items():
            if name in attributes:
                live = attributes[name]
                # Most attributes are settings, which are still the very objects that were saved.
                if (live is value and type(value) in ATOMS) or ignores(item, name, live):
                    continue
            attributes[name] = _copied(item, name, value, memo)
    for (index, name), function in functions.items():
        vars(objects[index])[name] = function
