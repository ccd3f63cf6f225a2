"""Saves a dm_env by its attributes, as a Gymnasium source is saved, or says why that is inexact."""

from __future__ import annotations

import enum
import types
import weakref
from typing import Any

import numpy as np

from envkit.bridges.saving import gym_state
from envkit.bridges.saving.gym_mujoco import INERT, InexactError, PhysicsEngine
from envkit.core.local_functions import held_by, is_local
from envkit.core.walking import walk
from envkit.core.wrapper import has_own
from envkit.errors import UnsupportedError

_OWN_METHODS = "give the environment snapshot() and restore(snapshot)"


class _OnlyAttributes:
    """A yardstick: `__slots__`, or a compiled base, makes an instance larger than one of these."""


def _split(source: Any) -> tuple[list[Any], list[Any]]:
    """The layers whose attributes are saved, and the one beneath them that saves itself, if any."""
    chain = list(walk(source))
    for index, layer in enumerate(chain):
        # A forwarded `snapshot` leaves the wrapper's own state out, so it serves only a proxy.
        is_proxy = layer is chain[-1] and not has_own(layer, "step")
        has = hasattr if is_proxy else has_own
        if has(layer, "snapshot") and has(layer, "restore"):
            return chain[:index], [layer]
    return chain, []


def _is_constant(value: Any) -> bool:
    if isinstance(value, (tuple, frozenset)):
        return all(map(_is_constant, value))
    return isinstance(value, (*INERT, complex, range, enum.Enum, np.dtype, np.ufunc))


class _StrictEngine(PhysicsEngine):
    """Also refuses whatever a deep copy would share with the source, or would only seem to copy."""

    def __init__(self, layers: list[Any]) -> None:
        super().__init__(layers, type(layers[-1]).__name__)
        for layer in layers:
            is_larger = type(layer).__basicsize__ > _OnlyAttributes.__basicsize__
            if is_larger or not hasattr(layer, "__dict__"):
                raise InexactError(
                    f"{type(layer).__name__} keeps state in __slots__ or in compiled code. "
                    f"Keep it in plain attributes, or {_OWN_METHODS}."
                )

    def require_copyable(self, item: Any, where: str, is_attribute: bool) -> None:
        if hasattr(type(item), "__del__"):
            raise InexactError(
                f"{where} holds a {type(item).__name__}, which owns something that a copy lacks. "
                f"Make it where it is used, or {_OWN_METHODS}."
            )
        held = _references(item)
        if is_attribute and is_local(item):  # A restore checks that its variables are the same.
            layers = set(map(id, self.holders))
            held = [
                part
                for value in held_by(item).values()
                if id(value) not in layers and not _is_constant(value)
                for part in _references(value, otherwise=[value])
            ]
        if held:
            raise InexactError(
                f"{where} holds a function or a weak reference, and through it a "
                f"{type(held[0]).__name__} that a restore would not reach. Use a method, and keep "
                f"that in an attribute, or {_OWN_METHODS}."
            )


def _references(item: Any, otherwise: Any = (), outer: tuple[Any, ...] = ()) -> list[Any]:
    """What may change behind a function or a weak reference, which a deep copy takes as it is."""
    if isinstance(item, weakref.ref):
        return [item()]
    if isinstance(item, types.BuiltinMethodType):
        return [] if _is_constant(item.__self__) else [item.__self__]
    if not isinstance(item, types.FunctionType):
        return list(otherwise)
    found = []
    for name, value in held_by(item).items():
        # A variable can be assigned anew, so even a number in one may change. A default cannot.
        is_variable = name in item.__code__.co_freevars
        is_fixed = (
            isinstance(value, (type, types.ModuleType)) if is_variable else _is_constant(value)
        )
        if not is_fixed and not any(value is function for function in outer):
            found += _references(value, [value], (*outer, item))
    return found


def save_dm_env(owner: object, source: Any) -> Any:
    """The state of a dm_env, with that of other libraries' wrappers around it."""
    layers, own = _split(source)
    if not layers:
        return source.snapshot()
    try:
        saved = gym_state.save_parts(_StrictEngine(layers), True, own)
    except InexactError as error:
        raise UnsupportedError(
            f"{type(owner).__name__} cannot snapshot: {error} For a suite's task, use envkit.load."
        ) from None
    return saved, [layer.snapshot() for layer in own]


def load_dm_env(source: Any, state: Any) -> None:
    """The reverse of `save_dm_env`."""
    layers, own = _split(source)
    if not layers:
        source.restore(state)
        return
    saved, snapshots = state
    for (index, name), function in saved.objects.functions.items():
        if function.has_changed():
            raise UnsupportedError(
                f"Cannot restore {saved.objects.kinds[index]}.{name}: a variable that it closes "
                "over has changed. Make it a method, and keep that in an attribute."
            )
    engine = PhysicsEngine(layers, type(layers[-1]).__name__)
    gym_state.require_parts(engine, saved)
    for layer, snapshot in zip(own, snapshots, strict=True):
        layer.restore(snapshot)  # It may yet refuse, so the layers above change after it.
    gym_state.load_parts(engine, saved, own)
