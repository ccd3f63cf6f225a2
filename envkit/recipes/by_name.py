"""Builds an environment from the one name that commands and batches take."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import dm_env

from envkit._arguments import suggestion
from envkit.config.building import from_config
from envkit.config.files import SUFFIXES
from envkit.recipes.agent_ready import make_environment
from envkit.recipes.atari_styles import STYLE_NAMES, atari
from envkit.recipes.dreamer_stack import dreamer
from envkit.recipes.real_world import realworld
from envkit.recipes.retro_baselines import retro
from envkit.suites.registry import list_suites, load, split_name


def _realworld(task: str, **arguments: Any) -> dm_env.Environment:
    parts = task.split(":")
    if len(parts) not in (2, 3):
        raise ValueError(
            f"Expected realworld:DOMAIN:TASK or realworld:DOMAIN:TASK:DIFFICULTY, got {task!r}."
        )
    return realworld(*parts, **arguments)


# Each is called with what follows the first colon.
RECIPES: dict[str, Callable[..., dm_env.Environment]] = {
    **{f"atari-{style}": functools.partial(atari, style=style) for style in STYLE_NAMES},
    "dreamer": dreamer,
    "realworld": _realworld,
    "retro-baselines": retro,
}


def builder(name: str | os.PathLike[str], agent_ready: bool = False) -> Callable[..., Any]:
    """What builds a config file, `RECIPE:TASK` or `SUITE:TASK`, given a seed and arguments.

    Only the last heeds `agent_ready`.
    """
    if isinstance(name, os.PathLike) or str(name).lower().endswith(SUFFIXES):
        return functools.partial(from_config, name)
    prefix, task = split_name(name)
    if prefix in list_suites():
        return functools.partial(make_environment if agent_ready else load, name)
    if prefix not in RECIPES:
        fix = suggestion(prefix, [*list_suites(), *RECIPES])
        raise ValueError(f"There is no suite {prefix!r}, and no such recipe. {fix}")
    return functools.partial(RECIPES[prefix], task)


def build(
    name: str | os.PathLike[str],
    /,
    *,
    seed: int | None = None,
    agent_ready: bool = False,
    **arguments: Any,
) -> dm_env.Environment:
    return builder(name, agent_ready)(seed=seed, **arguments)
