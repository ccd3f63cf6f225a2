"""What a suite supplies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from envkit._arguments import suggestion


@dataclasses.dataclass(frozen=True)
class Suite:
    """The arguments of `register_suite`.

    Attributes:
        examples: For a task, a value of the kind that each argument takes, where the loader's
            own signature does not tell. Text is read by them.
    """

    loader: Callable[..., Any]
    tasks: Callable[[], Iterable[str]] | None = None
    concat_observations: bool = False
    examples: Callable[[str], Mapping[str, Any]] | None = None


def unknown_task(suite: str, task: str, known: Iterable[str]) -> ValueError:
    return ValueError(f"The suite {suite!r} has no task {task!r}. {suggestion(task, known)}")
