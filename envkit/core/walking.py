"""The one way down a stack, through envkit's layers and other libraries' wrappers alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import dm_env

from envkit.core.batch import Batch
from envkit.core.record import RECORD

# Where envkit and Acme, dm_control and bsuite, adapters, and Gymnasium keep what they wrap.
_HOLDERS = ("_environment", "_env", "environment", "env")


def walk(environment: Any, through: Sequence[str] | None = None) -> Iterator[Any]:
    """`environment`, and each environment inside it, down to the source or a batch.

    Args:
        environment: The outermost.
        through: The only attributes to follow. By default it follows the usual ones, or else the
            one environment that a layer holds under any name.
    """
    seen = set()
    while environment is not None and id(environment) not in seen:
        seen.add(id(environment))
        yield environment
        environment = _inside(environment, through)


def walk_by_convention(environment: Any) -> Iterator[Any]:
    """`walk`, without taking an environment's one helper environment for what it wraps."""
    return walk(environment, _HOLDERS)


def reachable(environment: Any) -> Iterator[Any]:
    """The part of `walk` whose attributes are forwarded out to `environment`."""
    for layer in walk(environment):
        yield layer
        if not _forwards(layer):
            return


def _forwards(layer: Any) -> bool:
    return hasattr(type(layer), "__getattr__")


def _inside(layer: Any, through: Sequence[str] | None) -> Any:
    attributes = getattr(layer, "__dict__", {})
    if through is None and RECORD in attributes:
        return attributes.get("_environment")  # Whatever it is: a source may be an emulator.
    if Batch in type(layer).__mro__:  # `isinstance` is slow on an abstract class.
        return None
    for name in through or _HOLDERS:
        if (
            name in attributes
            and hasattr(kind := type(attributes[name]), "step")
            and hasattr(kind, "reset")
        ):
            return attributes[name]
    if through is None and (_forwards(layer) or dm_env.Environment in type(layer).__mro__):
        # A wrapper may keep its environment under a name of its own.
        held = [item for item in attributes.values() if isinstance(item, dm_env.Environment)]
        return held[0] if len(held) == 1 else None
    return None
