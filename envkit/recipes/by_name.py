"""The recipes that a name can begin with."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from envkit.core.wrapper import EnvironmentWrapper
from envkit.recipes.atari_styles import STYLE_NAMES, atari
from envkit.recipes.dreamer_stack import dreamer, plain_name
from envkit.recipes.real_world import realworld
from envkit.recipes.retro_baselines import retro


def _realworld(task: str, **arguments: Any) -> EnvironmentWrapper:
    parts: list[Any] = task.split(":")
    if len(parts) not in (2, 3):
        raise ValueError(
            f"Expected realworld:DOMAIN:TASK or realworld:DOMAIN:TASK:DIFFICULTY, got {task!r}."
        )
    return realworld(*parts, **arguments)


class Recipe(NamedTuple):
    """Both functions are called with what follows the name's first colon.

    Attributes:
        build: Also takes the seed, and the recipe's arguments.
        task: The task beneath it, as `SUITE:TASK`, where that may be any suite's. It loads nothing.
    """

    build: Callable[..., Any]
    task: Callable[[str], str] | None = None


RECIPES = {
    **{f"atari-{style}": Recipe(functools.partial(atari, style=style)) for style in STYLE_NAMES},
    "dreamer": Recipe(dreamer, plain_name),
    "realworld": Recipe(_realworld),
    "retro-baselines": Recipe(retro),
}
