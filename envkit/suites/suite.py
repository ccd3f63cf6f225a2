"""What a suite supplies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from envkit._arguments import suggestion


@dataclasses.dataclass(frozen=True)
class Suite:
    """The arguments of `register_suite`."""

    loader: Callable[..., Any]
    tasks: Callable[[], Iterable[str]] | None = None
    concat_observations: bool = False


def unknown_task(suite: str, task: str, known: Iterable[str]) -> ValueError:
    return ValueError(f"The suite {suite!r} has no task {task!r}. {suggestion(task, known)}")
