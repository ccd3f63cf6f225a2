"""Where the checker gets an environment for each run. The user's own is put back as it was."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from envkit.bridges.adopting import adopt, from_factory, takes
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.batch import Batch, batch_layers
from envkit.core.bridge import Bridge
from envkit.core.layer import links_of
from envkit.core.stack import layers
from envkit.core.walking import walk
from envkit.core.writing import mute, writes_files
from envkit.errors import UnsupportedError, brief_error
from envkit.names.resolver import is_name, resolve
from envkit.testing.checking.seeds import reseeded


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


@contextlib.contextmanager
def subject_of(given: Any) -> Iterator[Subject]:
    if is_name(given):
        yield _built_by(functools.partial(resolve(given).build_agent_ready, arguments={}))
    elif isinstance(given, type) or (callable(given) and not hasattr(given, "step")):
        yield _built_by(given)
    else:
        environment = given if isinstance(given, Batch) else adopt(given, "check", repair=False)
        with _borrowed(environment) as subject:
            yield subject


def _close(environment: Any) -> None:
    getattr(environment, "close", lambda: None)()


def _built_by(factory: Callable[..., Any]) -> Subject:
    takes_seed = takes(factory, "seed") is not None

    def build(seed: int) -> Any:
        made = from_factory(factory, "check", seed, insist=False, repair=False, keep_batch=True)
        if isinstance(made, Batch) and not takes_seed:
            reseeded(made, seed)
        mute(made, True)
        return made

    return Subject(build, _close, True, takes_seed)


@contextlib.contextmanager
def _borrowed(environment: Any) -> Iterator[Subject]:
    """Restores a snapshot after each run. A copy would not do: it shares what lambdas hold."""
    notes: list[str] = []

    def give_up(error: Exception) -> None:
        notes[:] = [
            f"it cannot be put back as it was ({brief_error(error)}), so it has been stepped and "
            "reseeded. Give a factory."
        ]

    def build(seed: int) -> Any:
        reseeded(environment, seed)
        return environment

    def put_back(_: object) -> None:
        try:
            if not notes:
                with _bridged(environment) as stack:
                    stack.restore(snapshot)
        except Exception as error:
            give_up(error)

    try:
        with _bridged(environment) as stack:
            snapshot = stack.snapshot()
    except Exception as error:  # A stack with faults may fail in any way.
        give_up(error)
        if writes_files(environment):
            raise UnsupportedError(
                f"check: it has no snapshots ({brief_error(error)}), so the episode that it is "
                "writing would be lost. Give a function that makes one."
            ) from error
    is_batch = isinstance(environment, Batch)
    stack = [model for _, model in batch_layers(environment)] if is_batch else walk(environment)
    learnt = [(link, link.save()) for layer in stack for link in links_of(layer)]
    mute(environment, True)
    try:
        yield Subject(build, put_back, notes=notes)
    finally:
        put_back(None)
        mute(environment, False)
        for link, saved in learnt:
            link.load(saved)


@contextlib.contextmanager
def _bridged(environment: Any) -> Iterator[Any]:
    """The stack, with the bridge on which a plain dm_env at its bottom depends for snapshots."""
    stack: list[Any] = [environment] if isinstance(environment, Batch) else layers(environment)
    *above, bottom = stack
    if isinstance(bottom, (Batch, Bridge)):
        yield environment
    elif not above:
        yield DmEnvWrapper(bottom)
    else:
        above[-1]._environment = DmEnvWrapper(bottom)
        try:
            yield environment
        finally:
            above[-1]._environment = bottom
