"""Builds a recipe's list of wrappers, and closes the environment if one of them refuses."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from envkit.bridges.adopting import closed_on_failure
from envkit.suites.registry import load_task


class Stack:
    """An environment that grows outwards. Recipes add to it a line at a time."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment

    def add(self, wrapper: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self.environment = wrapper(self.environment, *args, **kwargs)


def refuse_frameskip(recipe: str, arguments: dict[str, Any]) -> None:
    """The suite's `frameskip` would multiply a recipe's own repeat, or be replaced by it."""
    if "frameskip" in arguments:
        raise TypeError(f"{recipe} takes no argument 'frameskip'. Use 'action_repeat'.")


@contextlib.contextmanager
def stack_on(name: str, seed: int | None, arguments: dict[str, Any]) -> Iterator[Stack]:
    stack = Stack(load_task(name, seed, arguments))
    with closed_on_failure(stack.environment):
        yield stack
