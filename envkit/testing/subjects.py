"""Where the checker gets an environment for each run, so that the user's own stays as it was."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from envkit.bridges.adopting import adopt, from_factory, takes
from envkit.core.batch import Batch, batch_layers
from envkit.core.layer import has_statistics
from envkit.core.writing import copy_without_writers, mute, writes_files
from envkit.errors import UnsupportedError, brief_error
from envkit.names.resolver import is_name, resolve
from envkit.testing.seeds import reseeded


class Subject(NamedTuple):
    """What is checked.

    Attributes:
        build: Gives an environment for one run, from a seed.
        dispose: Takes it after the run.
        is_new: Whether it is newly built, so that it has no episode yet and its seed must fix it.
        takes_seed: Whether the user's function is given the seed.
        notes: For the report.
    """

    build: Callable[[int], Any]
    dispose: Callable[[Any], object]
    is_new: bool = False
    takes_seed: bool = False
    notes: Sequence[str] = ()


def subject_of(given: Any) -> Subject:
    if is_name(given):
        return _built_by(functools.partial(resolve(given).build_agent_ready, arguments={}))
    if isinstance(given, type) or (callable(given) and not hasattr(given, "step")):
        return _built_by(given)
    return _copies_of(given if isinstance(given, Batch) else adopt(given, "check", repair=False))


def _close(environment: Any) -> None:
    getattr(environment, "close", lambda: None)()


def _leave_open(environment: Any) -> None:
    pass


def _built_by(factory: Callable[..., Any]) -> Subject:
    takes_seed = takes(factory, "seed") is not None

    def build(seed: int) -> Any:
        made = from_factory(factory, "check", seed, insist=False, repair=False, keep_batch=True)
        if isinstance(made, Batch) and not takes_seed:
            reseeded(made, seed)
        mute(made)
        return made

    return Subject(build, _close, True, takes_seed)


def _copies_of(environment: Any) -> Subject:
    def seeded(item: Any, seed: int) -> Any:
        reseeded(item, seed)
        return item

    try:
        spare = [copy_without_writers(environment)]
    except Exception as error:  # Each library refuses in its own way.
        cause = f"it cannot be copied ({brief_error(error)})"
        if writes_files(environment) or _has_statistics(environment):
            raise UnsupportedError(
                f"check: {cause}, and stepping it would change its files or its statistics. "
                "Give a function that makes one."
            ) from error
        note = f"{cause}, so it has itself been stepped and reseeded. Give a factory."
        return Subject(functools.partial(seeded, environment), _leave_open, notes=[note])

    def build(seed: int) -> Any:
        return seeded(spare.pop() if spare else copy_without_writers(environment), seed)

    # A copy of one environment may share a handle with it. A batch's has workers of its own.
    return Subject(build, _close if isinstance(environment, Batch) else _leave_open)


def _has_statistics(environment: Any) -> bool:
    if isinstance(environment, Batch):
        return any(has_statistics(model) for _, model in batch_layers(environment))
    return has_statistics(environment)
