"""Users' own environments and factories as dm_envs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from envkit.wrappers.base import one_environment
from envkit.wrappers.gym_wrapper import GymWrapper


def as_dm_env(environment: Any, seed: int | None = None) -> Any:
    """A dm_env as it is, and a Gymnasium environment through the bridge, with `seed`."""
    if hasattr(environment, "observation_spec"):
        return one_environment(environment, "This function")
    if hasattr(environment, "observation_space"):
        return GymWrapper(environment, seed=seed)
    raise TypeError(
        f"Expected a dm_env or a Gymnasium environment, got {type(environment).__name__}. "
        "For a name, use envkit.load."
    )


def from_factory(factory: Callable[..., Any], seed: int | None) -> Any:
    """Calls `factory`, with the seed if it has a parameter of that name."""
    parameter = inspect.signature(factory).parameters.get("seed")
    seeded = parameter is not None and (seed is not None or parameter.default is parameter.empty)
    return as_dm_env(factory(seed=seed) if seeded else factory(), seed)
