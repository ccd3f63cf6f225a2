"""Builds an environment from the one name that commands and batches take."""

from __future__ import annotations

from typing import Any

import dm_env

from envkit.recipes.agent_ready import make_environment
from envkit.suites.registry import load


def build(
    name: str, /, *, seed: int | None = None, agent_ready: bool = False, **arguments: Any
) -> dm_env.Environment:
    """`load`, or with `agent_ready`, `make_environment`."""
    if agent_ready:
        return make_environment(name, seed=seed, **arguments)
    return load(name, seed=seed, **arguments)
