"""Packs a blueprint for another process, with what the user has registered in this one."""

from __future__ import annotations

import contextlib
import importlib
import pickle
import sys
import warnings
from typing import Any

import cloudpickle

from envkit.batch.blueprint import Blueprint
from envkit.errors import UnsupportedError

_SUITES = ("envkit.suites.registry", "_registered")
_SPACES = ("envkit.specs.from_spaces", "_registered")
_GYM = ("gymnasium", "registry")


def _table(home: tuple[str, str]) -> dict[Any, Any]:
    return getattr(sys.modules.get(home[0]), home[1], {})


def _entries(source: Any) -> tuple[list[Any], list[Any]]:
    """The registrations that a name needs, and those that a loader or factory might."""
    suite, _, task = source.partition(":") if isinstance(source, str) else ("", "", "")
    needed: list[Any] = []
    others = [(_SPACES, *item) for item in _table(_SPACES).items()]
    for key, value in _table(_SUITES).items():
        (needed if key == suite else others).append((_SUITES, key, value))
    opaque = not suite or bool(needed)
    for key, value in _table(_GYM).items():
        entry = value.entry_point
        if suite == "gym" and task in (key, key.rpartition("-v")[0]):
            needed.append((_GYM, key, value))
        # Loading any other class would import its package, wanted or not.
        elif opaque and (isinstance(entry, str) or getattr(entry, "__module__", "") == "__main__"):
            others.append((_GYM, key, value))
    return needed, others


def pack(blueprint: Blueprint) -> bytes:
    needed, others = _entries(blueprint.source)
    optional = []
    for entry in others:
        with contextlib.suppress(Exception):
            optional.append(cloudpickle.dumps(entry))
    try:
        return cloudpickle.dumps((blueprint, needed, optional))
    except Exception as error:
        raise UnsupportedError(
            f"batch.make: the factory, its arguments or its suite cannot be sent to a worker "
            f"({error}). Create such objects inside the factory, or use backend='inline'."
        ) from error


def unpack(packed: bytes) -> Blueprint:
    # A package that is imported later registers its ids a second time.
    warnings.filterwarnings("ignore", message=".*Overriding environment .* already in registry")
    blueprint, entries, optional = pickle.loads(packed)
    for item in optional:
        with contextlib.suppress(Exception):
            entries.append(pickle.loads(item))
    for (module, name), key, value in entries:
        getattr(importlib.import_module(module), name)[key] = value
    return blueprint
