"""Finds a suite by its name, and has it load a task."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from envkit._arguments import optional_seed, reads_switches, suggestion
from envkit.bridges.adopting import from_factory
from envkit.bridges.engines.base import Engine
from envkit.core.record import Origin, kept, record_of
from envkit.core.registries import SUITES, claim_inherited
from envkit.core.wrapper import EnvironmentWrapper
from envkit.suites.arguments import examples_of, read_text
from envkit.suites.suite import Suite, unknown_task

# Each module has `SUITE`, and is imported on first use.
_BUILT_IN = {
    "atari": "envkit.suites.atari",
    "bsuite": "envkit.suites.bsuite",
    "control": "envkit.suites.dm_control.control",
    "envpool": "envkit.suites.envpool",
    "gym": "envkit.suites.gym",
    "gymnax": "envkit.suites.gymnax",
    "jumanji": "envkit.suites.jumanji",
    "locomotion": "envkit.suites.dm_control.locomotion",
    "manipulation": "envkit.suites.dm_control.manipulation",
    "openspiel": "envkit.suites.openspiel",
    "pettingzoo": "envkit.suites.pettingzoo",
    "playground": "envkit.suites.playground",
    "retro": "envkit.suites.retro",
}


@reads_switches
def register_suite(
    name: str,
    loader: Callable[..., Any],
    *,
    tasks: Callable[[], Iterable[str]] | Iterable[str] | None = None,
    concat_observations: bool = False,
    replace: bool = False,
) -> None:
    """Makes `load("name:task")` and `make_environment(name, task)` work for a suite of one's own.

    If what the loader returns has no `reseed`, a later seed calls the loader again. The suite also
    works in `recipes.dreamer`.

    Args:
        name: The suite's name, without a colon.
        loader: Called as `loader(task, seed=seed, **arguments)`. It returns a dm_env, or a
            Gymnasium or PettingZoo environment, and is bridged if it is not yet.
        tasks: The task names, or a function that lists them. They are offered as suggestions,
            and other names are refused.
        concat_observations: Whether `make_environment` joins observations into one vector.
        replace: Allows a name that is taken.
    """
    if not isinstance(name, str) or not name or ":" in name or not callable(loader):
        raise ValueError(
            f"register_suite: expected a name without ':' and a function, got {name!r}, {loader!r}."
        )
    is_taken = name in SUITES or name in _BUILT_IN
    if not claim_inherited("suite", name) and is_taken and not replace:
        raise ValueError(f"register_suite: {name!r} is taken. Pass replace=True to replace it.")
    listing = tasks if tasks is None or callable(tasks) else list(tasks).copy
    SUITES[name] = Suite(loader, listing, concat_observations)


def list_suites() -> list[str]:
    """The names of all suites, whether or not their extras are installed."""
    return sorted({*_BUILT_IN, *SUITES})


def get_suite(name: str) -> Suite:
    if name in SUITES:
        return SUITES[name]
    if name not in _BUILT_IN:
        raise ValueError(f"There is no suite {name!r}. {suggestion(name, list_suites())}")
    return importlib.import_module(_BUILT_IN[name]).SUITE


def list_tasks(suite: str) -> list[str]:
    """The names of the tasks of `suite`, such as `"control"`.

    For `gym`, it leaves out the ids that Gymnasium has retired. It includes those that need another
    package, and loading one tells you which.
    """
    tasks = get_suite(suite).tasks
    return [] if tasks is None else list(tasks())


def load_task(name: str, seed: int | None, arguments: Mapping[str, Any]) -> EnvironmentWrapper:
    """Loads `SUITE:TASK`. The task may hold more colons."""
    suite_name, _, task = name.partition(":")
    suite = get_suite(suite_name)
    seed = optional_seed("load", seed)
    if suite_name in SUITES and suite.tasks is not None:
        known = list(suite.tasks())
        if task not in known:
            raise unknown_task(suite_name, task, known)
    arguments = _read_arguments(name, arguments)
    origin = Origin(name, seed, kept(arguments))
    environment = from_factory(functools.partial(_call_loader, name, arguments), name, seed)
    record_of(environment).origin = origin
    return environment


def _call_loader(name: str, arguments: Mapping[str, Any], seed: int | None) -> Any:
    """Finds the loader by name, so that a bridge which keeps this to reseed still pickles."""
    suite_name, _, task = name.partition(":")
    return get_suite(suite_name).loader(task, seed=seed, **arguments)


def has_engine(name: str) -> bool:
    """Whether the suite of `SUITE:TASK` steps many members in one call."""
    return get_suite(name.partition(":")[0]).engine is not None


def load_engine(
    name: str, seeds: Sequence[int], workers: int | None, arguments: Mapping[str, Any]
) -> Engine:
    """A member of `SUITE:TASK` for each seed, for a suite that `has_engine`."""
    suite_name, _, task = name.partition(":")
    make: Any = get_suite(suite_name).engine
    return make(task, seeds, workers, dict(_read_arguments(name, arguments)))


def _read_arguments(name: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    if not arguments:
        return arguments
    suite_name, _, task = name.partition(":")
    suite = get_suite(suite_name)
    passed_on = {} if suite.examples is None else suite.examples(task)
    return read_text(name, arguments, {**examples_of(suite.loader), **passed_on})
