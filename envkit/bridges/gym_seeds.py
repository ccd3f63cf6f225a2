"""The ways by which a seed reaches a source in gym's style: its reset, or its constructor."""

from __future__ import annotations

import dis
import functools
import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from envkit._arguments import signature_of
from envkit.core.record import Origin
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


def awaits_seed(creator: Any, registered: Mapping[str, Any]) -> bool:
    """Whether a constructor has a `seed` that neither its default nor its registration fixes."""
    parameter = signature_of(creator).get("seed")
    if parameter is None or parameter.kind is parameter.POSITIONAL_ONLY:
        return False
    value = registered.get("seed", parameter.default)
    return value is None or value is parameter.empty


def made_with(source: Any) -> Mapping[str, Any] | None:
    """The constructor's arguments, where `gymnasium.make` has noted them."""
    arguments = getattr(getattr(_core(source), "spec", None), "kwargs", None)
    return arguments if isinstance(arguments, Mapping) else None


def is_built_with_seed(source: Any) -> bool:
    """Whether the source's constructor has a parameter `seed`."""
    entry = getattr(getattr(_core(source), "spec", None), "entry_point", None)
    makers = [entry, *map(type, walk(source, ["env"]))]
    return "seed" in (made_with(source) or ()) or any("seed" in signature_of(m) for m in makers)


@functools.lru_cache(maxsize=256)
def _is_deaf(reset: Any) -> bool:
    """Whether `reset` accepts a seed and never looks at it, as Meta-World's does."""
    code = getattr(inspect.unwrap(reset), "__code__", None)
    if code is None or "seed" not in code.co_varnames or "locals" in code.co_names:
        return False
    # Python 3.13 has instructions that load two names at once.
    loads = (item.argval for item in dis.get_instructions(code) if "LOAD_FAST" in item.opname)
    is_read = any("seed" in (names if isinstance(names, tuple) else [names]) for names in loads)
    return not is_read and "seed" not in code.co_cellvars


def misses_seeds(source: Any, origin: Origin | None) -> bool:
    """Whether a seed for the source's `reset` may leave part of its randomness as it was."""
    if origin is not None and origin.name.startswith("gym:"):
        given = made_with(source) or {}
        if "seed" in given and given["seed"] == origin.seed:  # `load` gave it to the constructor.
            return True
    return _is_deaf(getattr(type(_core(source)), "reset", None)) and is_built_with_seed(source)


def warn_of_constructor(owner: object, source: Any) -> None:
    kind = type(_core(source))
    is_deaf = _is_deaf(getattr(kind, "reset", None))
    effect = "its reset ignores seeds" if is_deaf else "this seed reaches only its reset"
    warnings.warn(
        f"{type(owner).__name__}: {kind.__name__} takes a seed in its constructor, "
        f"and {effect}. What the constructor drew, such as a goal, stays as it is. To change "
        "that, build it again with the seed.",
        stacklevel=5,
    )
