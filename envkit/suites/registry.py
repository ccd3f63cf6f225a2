"""Finds a suite by its name, and has it load a task."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import dm_env

from envkit._arguments import optional_seed, suggestion
from envkit.wrappers.base import EnvironmentWrapper, EpisodeWrapper, layers
from envkit.wrappers.bridge import DmEnvWrapper
from envkit.wrappers.gym_wrapper import GymWrapper

# Each module has `SUITE`, and is imported on first use.
_BUILT_IN = {
    "atari": "envkit.suites.atari",
    "bsuite": "envkit.suites.bsuite",
    "control": "envkit.suites.control",
    "gym": "envkit.suites.gym",
    "locomotion": "envkit.suites.locomotion",
    "manipulation": "envkit.suites.manipulation",
    "openspiel": "envkit.suites.openspiel",
    "pettingzoo": "envkit.suites.pettingzoo",
    "retro": "envkit.suites.retro",
}


@dataclasses.dataclass(frozen=True)
class Suite:
    """The arguments of `register_suite`."""

    loader: Callable[..., Any]
    tasks: Callable[[], Iterable[str]] | None = None
    concat_observations: bool = False


class Origin(NamedTuple):
    """The call of `load` that made an environment, which keeps it as `_origin`."""

    name: str
    seed: int | None
    arguments: dict[str, Any]


_registered: dict[str, Suite] = {}


def register_suite(
    name: str,
    loader: Callable[..., Any],
    *,
    tasks: Callable[[], Iterable[str]] | Iterable[str] | None = None,
    concat_observations: bool = False,
    replace: bool = False,
) -> None:
    """Makes `load("name:task")` and `make_environment(name, task)` work for a suite of one's own.

    Args:
        name: The suite's name, without a colon.
        loader: Called as `loader(task, seed=seed, **arguments)`. It returns a dm_env, or a
            Gymnasium environment, and is bridged if it is not yet.
        tasks: The task names, or a function that lists them. They are offered as suggestions,
            and other names are refused.
        concat_observations: Whether `make_environment` joins observations into one vector.
        replace: Allows a name that is taken.
    """
    if not isinstance(name, str) or not name or ":" in name or not callable(loader):
        raise ValueError(
            f"register_suite: expected a name without ':' and a function, got {name!r}, {loader!r}."
        )
    if name in list_suites() and not replace:
        raise ValueError(f"register_suite: {name!r} is taken. Pass replace=True to replace it.")
    listing = tasks if tasks is None or callable(tasks) else list(tasks).copy
    _registered[name] = Suite(loader, listing, concat_observations)


def list_suites() -> list[str]:
    """The names of all suites, whether or not their extras are installed."""
    return sorted({*_BUILT_IN, *_registered})


def get_suite(name: str) -> Suite:
    if name in _registered:
        return _registered[name]
    if name not in _BUILT_IN:
        raise ValueError(f"There is no suite {name!r}. {suggestion(name, list_suites())}")
    return importlib.import_module(_BUILT_IN[name]).SUITE


def list_tasks(suite: str) -> list[str]:
    """The names of a suite's tasks."""
    tasks = get_suite(suite).tasks
    return [] if tasks is None else list(tasks())


def unknown_task(suite: str, task: str, known: Iterable[str]) -> ValueError:
    return ValueError(f"The suite {suite!r} has no task {task!r}. {suggestion(task, known)}")


def split_name(name: str) -> tuple[str, str]:
    """A name's suite and task. The task may hold more colons."""
    if not isinstance(name, str) or ":" not in name:
        raise ValueError(
            f"Expected a name of the form SUITE:TASK, such as 'gym:CartPole-v1', got {name!r}. "
            f"The suites are {', '.join(list_suites())}."
        )
    suite, _, task = name.partition(":")
    return suite, task


def _bridged(source: Any, seed: int | None) -> Any:
    if isinstance(source, EpisodeWrapper) or getattr(layers(source)[-1], "_is_bridge", False):
        return source
    if isinstance(source, dm_env.Environment):
        return DmEnvWrapper(source)
    return GymWrapper(source, seed=seed)


def load(name: str, /, seed: int | None = None, **arguments: Any) -> EnvironmentWrapper:
    """Loads `suite:task` as a dm_env with the suite's own specs.

    >>> load("gym:CartPole-v1", seed=0).observation_spec().shape
    (4,)

    Args:
        name: Such as `gym:CartPole-v1`, `control:walker:walk` or `bsuite:catch/0`.
        seed: Fixes the whole run. Episodes within it still differ.
        **arguments: Go to the suite.
    """
    suite_name, task = split_name(name)
    suite = get_suite(suite_name)
    seed = optional_seed("load", seed)
    if suite_name in _registered and suite.tasks is not None:
        known = list(suite.tasks())
        if task not in known:
            raise unknown_task(suite_name, task, known)
    source = suite.loader(task, seed=seed, **arguments)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(getattr(source, "close", lambda: None))
        environment = _bridged(source, seed)
        on_failure.pop_all()
    environment._origin = Origin(name, seed, dict(arguments))
    return environment
