"""Saves the attributes of plain Python objects, and puts them back in place."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit.errors import UnsupportedError

_ATOMS = frozenset({type(None), bool, int, float, str, bytes, np.float64, np.float32, np.int64})


class _Slot:
    """Stands for a live object in saved state, which may be restored into another stack."""


class _Functions(dict[Any, Any]):
    """Lambdas and closures. They do not pickle, so a stack in another process keeps its own."""

    def __reduce__(self) -> Any:
        return type(self), ()


class ObjectState(NamedTuple):
    """What `save_objects` returns."""

    kinds: list[str]
    slots: list[_Slot]
    generators: list[tuple[_Slot, list[tuple[int, str]], Any]]
    attributes: list[dict[str, Any]]
    functions: _Functions


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return "legacy", generator.get_state(legacy=False)
    return "new", generator.bit_generator.state


def set_generator(generator: Any, saved: Any) -> Any:
    """`generator` in the saved state, or a new one if it is of another kind."""
    kind, state = saved
    legacy, bits = kind == "legacy", getattr(np.random, state["bit_generator"])
    cls = np.random.RandomState if legacy else np.random.Generator
    held = getattr(generator, "_bit_generator", None)
    if type(generator) is not cls or type(held) is not bits:
        generator = cls(bits())
    if legacy:
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
    return generator


def _closes_over(function: Any, objects: Sequence[Any]) -> bool:
    held = {id(cell.cell_contents) for cell in function.__closure__ or ()}
    return any(id(item) in held for item in objects)


def _copied(owner: Any, name: str, value: Any, memo: dict[int, Any]) -> Any:
    if type(value) in _ATOMS:
        return value
    try:
        return copy.deepcopy(value, memo)
    except (TypeError, ValueError, RuntimeError, copy.Error) as error:
        raise UnsupportedError(
            f"{type(owner).__name__} cannot snapshot: its attribute {name!r} cannot be copied "
            f"({error}). Give it snapshot() and restore(snapshot)."
        ) from None


def _items(item: Any, ignores: Callable[[Any, str, Any], bool]) -> Iterator[tuple[str, Any]]:
    return (pair for pair in list(vars(item).items()) if not ignores(item, *pair))


def save_objects(
    objects: Sequence[Any], ignores: Callable[[Any, str, Any], bool], shared: Sequence[Any] = ()
) -> ObjectState:
    """Copies the attributes of `objects`, but for those that `ignores(object, name, value)`.

    References to `objects`, to their generators and to `shared` stay references, at any depth.
    """
    slots = [_Slot() for _ in (*objects, *shared)]
    memo: dict[int, Any] = dict(zip(map(id, (*objects, *shared)), slots, strict=True))
    contents = [dict(_items(item, ignores)) for item in objects]
    generators: dict[int, Any] = {}
    functions = _Functions()
    for index, attributes in enumerate(contents):
        for name, value in list(attributes.items()):
            if type(value) in (np.random.Generator, np.random.RandomState):
                if id(value) not in generators:
                    memo[id(value)] = slot = _Slot()
                    generators[id(value)] = slot, [], generator_state(value)
                generators[id(value)][1].append((index, name))
            elif isinstance(value, types.FunctionType) and "<" in value.__qualname__:
                functions[index, name] = attributes.pop(name), _closes_over(value, objects)
    copies = [
        {name: _copied(item, name, value, memo) for name, value in attributes.items()}
        for item, attributes in zip(objects, contents, strict=True)
    ]
    kinds = [type(item).__name__ for item in objects]
    return ObjectState(kinds, slots, list(generators.values()), copies, functions)


def load_objects(
    objects: Sequence[Any],
    state: ObjectState,
    ignores: Callable[[Any, str, Any], bool],
    shared: Sequence[Any] = (),
) -> None:
    """The reverse of `save_objects`, into the same objects or ones built the same way."""
    kinds = [type(item).__name__ for item in objects]
    if kinds != state.kinds:
        raise ValueError(
            f"Cannot restore a snapshot of {'/'.join(state.kinds)} into {'/'.join(kinds)}. "
            "Restore a snapshot into the stack that made it."
        )
    memo: dict[int, Any] = dict(zip(map(id, state.slots), (*objects, *shared), strict=False))
    used: set[int] = set()
    for slot, ((index, name), *_), saved in state.generators:
        live = vars(objects[index]).get(name)
        memo[id(slot)] = set_generator(None if id(live) in used else live, saved)
        used.add(id(live))
    for item, saved in zip(objects, state.attributes, strict=True):
        attributes = vars(item)
        for name, value in _items(item, ignores):
            # None may hold the place of something that was ignored when the state was saved.
            if name not in saved and not isinstance(value, (types.FunctionType, type(None))):
                del attributes[name]
        for name, value in saved.items():
            if name not in attributes or not ignores(item, name, attributes[name]):
                attributes[name] = _copied(item, name, value, memo)
    for (index, name), (function, bound) in state.functions.items():
        if not bound or _closes_over(function, objects):
            vars(objects[index])[name] = function
