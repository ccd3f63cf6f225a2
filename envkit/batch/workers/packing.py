"""Packs a blueprint for another process, with what the user has registered in this one."""

from __future__ import annotations

import functools
import pickle
import sys
import warnings
from typing import Any, NamedTuple, NoReturn

import cloudpickle

from envkit.batch.workers.blueprint import Blueprint
from envkit.core.registries import INHERITED, REGISTRIES, SUITES
from envkit.errors import UnsupportedError
from envkit.names.resolver import Name
from envkit.suites.suite import Suite

# Gymnasium's ids travel beside envkit's own registries.
_GYM = "Gymnasium id"


class _Entry(NamedTuple):
    registry: str
    key: Any
    value: Any


def _gym_ids() -> dict[str, Any]:
    return getattr(sys.modules.get("gymnasium"), "registry", {})


def _entries(source: Any) -> tuple[list[_Entry], list[_Entry]]:
    """The registrations that a name needs, and those that a loader or factory might."""
    name = source.task() if isinstance(source, Name) else None
    suite, _, task = (name or "").partition(":")
    needed: list[_Entry] = []
    others: list[_Entry] = []
    for kind, registry in REGISTRIES.items():
        for key, value in registry.items():
            (needed if registry is SUITES and key == suite else others).append(
                _Entry(kind, key, value)
            )
    opaque = not isinstance(source, Name) or bool(needed)
    for key, value in _gym_ids().items():
        entry = value.entry_point
        if suite == "gym" and task in (key, key.rpartition("-v")[0]):
            needed.append(_Entry(_GYM, key, value))
        # Loading any other class would import its package, wanted or not.
        elif opaque and (isinstance(entry, str) or getattr(entry, "__module__", "") == "__main__"):
            others.append(_Entry(_GYM, key, value))
    return needed, others


def _left_behind(name: str, cause: str, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError(
        f"What is registered as {name!r} cannot be sent to a worker ({cause}). "
        "Register it inside the factory, or use backend='inline'."
    )


def _stand_in(kind: str, key: Any, error: Exception) -> list[_Entry]:
    """An entry that refuses, so that a worker never uses a built-in of that name in its place."""
    refuse = functools.partial(_left_behind, key, str(error))
    values = {"suite": Suite(refuse), "wrapper": refuse}
    return [_Entry(kind, key, values[kind])] if kind in values else []


def pack(blueprint: Blueprint) -> bytes:
    needed, others = _entries(blueprint.source)
    optional = []
    for entry in others:
        try:
            optional.append((entry.registry, str(entry.key), cloudpickle.dumps(entry)))
        except Exception as error:
            needed += _stand_in(entry.registry, entry.key, error)
    try:
        return cloudpickle.dumps((blueprint, needed, optional))
    except Exception as error:
        raise UnsupportedError(
            f"batch.make: the factory, its arguments, its suite or a wrapper cannot be sent to a "
            f"worker ({error}). Create such objects inside the factory, or use backend='inline'."
        ) from error


def unpack(packed: bytes) -> Blueprint:
    # A package that is imported later registers its ids a second time.
    warnings.filterwarnings("ignore", message=".*Overriding environment .* already in registry")
    blueprint, entries, optional = pickle.loads(packed)
    for kind, key, item in optional:
        try:
            entries.append(pickle.loads(item))
        except Exception as error:
            entries += _stand_in(kind, key, error)
    for kind, key, value in entries:
        # Unpickling an id has imported Gymnasium.
        (_gym_ids() if kind == _GYM else REGISTRIES[kind])[key] = value
        INHERITED.add((kind, key))
    return blueprint
