"""What a suite supplies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from envkit._arguments import suggestion
from envkit._seeds import seed_or_random
from envkit.bridges.engines.base import Engine, EngineWrapper


@dataclasses.dataclass(frozen=True)
class Suite:
    """The arguments of `register_suite`.

    Attributes:
        examples: For a task, a value of the kind that each argument takes, where the loader's
            own signature does not tell. Text is read by them.
        engine: Takes a task, a seed for each member, the number of threads or None, and the
            arguments, and makes all the members of a batch as one engine.
    """

    loader: Callable[..., Any]
    tasks: Callable[[], Iterable[str]] | None = None
    concat_observations: bool = False
    examples: Callable[[str], Mapping[str, Any]] | None = None
    engine: Callable[..., Engine] | None = None


def engine_suite(
    engine: Callable[..., Engine],
    tasks: Callable[[], Iterable[str]],
    examples: Callable[[str], Mapping[str, Any]],
) -> Suite:
    """A suite whose single environments are engines of one."""

    def load(task: str, seed: int | None, **arguments: Any) -> EngineWrapper:
        return EngineWrapper(engine(task, [seed_or_random(seed)], None, arguments))

    return Suite(load, tasks, examples=examples, engine=engine)


def unknown_task(suite: str, task: str, known: Iterable[str]) -> ValueError:
    return ValueError(f"The suite {suite!r} has no task {task!r}. {suggestion(task, known)}")
