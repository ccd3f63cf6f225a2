"""The ways by which a seed reaches a source in gym's style: its reset, or its constructor."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from envkit._arguments import signature_of
from envkit.core.walking import walk
from envkit.errors import UnsupportedError


def _core(source: Any) -> Any:
    return getattr(source, "unwrapped", source)


def _takes_any(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(item.kind is item.VAR_KEYWORD for item in parameters.values())


def accepts(function: Any, name: str) -> bool:
    return name in (parameters := signature_of(function)) or _takes_any(parameters)


def reset_takes(source: Any, name: str) -> bool:
    """Old gym's wrappers accept any keyword, so the innermost `reset` has a say too."""
    if not accepts(source.reset, name):
        return False
    core = _core(source)
    inner = signature_of(core.reset)
    return name in inner or (_takes_any(inner) and not (name == "seed" and hasattr(core, "seed")))


def can_be_seeded(source: Any) -> bool:
    """Whether a source that is already built takes a seed."""
    return reset_takes(source, "seed") or callable(getattr(source, "seed", None))


def require_seedable(source: Any) -> None:
    if not can_be_seeded(source):
        fix = "Give it reset(seed=...) or seed(seed), or leave the seed out."
        if is_built_with_seed(source):
            fix = "Give the seed to its constructor, and leave it out here."
        raise UnsupportedError(f"{type(source).__name__} cannot be seeded. {fix}")


def awaits_seed(parameters: Mapping[str, inspect.Parameter], registered: Mapping[str, Any]) -> bool:
    """Whether a constructor has a `seed` that neither its default nor its registration fixes."""
    parameter = parameters.get("seed")
    if parameter is None or parameter.kind is parameter.POSITIONAL_ONLY:
        return False
    value = registered.get("seed", parameter.default)
    return value is None or value is parameter.empty


def _made_with(source: Any) -> Mapping[str, Any] | None:
    """The constructor's arguments, where `gymnasium.make` has noted them."""
    arguments = getattr(getattr(_core(source), "spec", None), "kwargs", None)
    return arguments if isinstance(arguments, Mapping) else None


def is_built_with_seed(source: Any) -> bool:
    """Whether the source's constructor has a parameter `seed`."""
    entry = getattr(getattr(_core(source), "spec", None), "entry_point", None)
    makers = [entry, *map(type, walk(source, ["env"]))]
    return "seed" in (_made_with(source) or ()) or any("seed" in signature_of(m) for m in makers)


def was_built_with(source: Any, seed: int | None) -> bool:
    """Whether the source's constructor may have been given `seed`."""
    if (arguments := _made_with(source)) is None:
        return is_built_with_seed(source)
    return "seed" in arguments and arguments["seed"] == seed
