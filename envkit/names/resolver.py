"""Says what a name stands for, without loading anything."""

from __future__ import annotations

import abc
import dataclasses
import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from envkit._arguments import suggestion
from envkit._types import FilePath
from envkit.bridges.adopting import closed_on_failure
from envkit.config.building import Config
from envkit.config.files import SUFFIXES
from envkit.core.registries import SUITES
from envkit.recipes.agent_ready import agent_ready
from envkit.recipes.by_name import RECIPES, Recipe
from envkit.suites.gym_families import FAMILIES, unimported_module
from envkit.suites.registry import get_suite, list_suites, list_tasks, load_task
from envkit.wrappers.concatenate_observations import ConcatObservationWrapper

_MAX_FILES = 16


class Name(abc.ABC):
    """A resolved name. It pickles, so a worker builds the same, and needs none of the files."""

    @abc.abstractmethod
    def build(self, seed: int | None, arguments: Mapping[str, Any]) -> Any:
        """A new environment, as `load` gives it."""

    @abc.abstractmethod
    def task(self) -> str | None:
        """The `SUITE:TASK` at the bottom of the stack, where that may be any suite's."""

    def own_seed(self) -> int | None:
        """The seed that the name itself gives, as a config may."""
        return None

    def is_task(self) -> bool:
        """Whether it is a bare `SUITE:TASK`, with no wrappers."""
        return False

    def build_agent_ready(
        self, seed: int | None, arguments: Mapping[str, Any], concat: bool | None = None
    ) -> Any:
        """A new environment, as `make_environment` gives it. A whole stack is ready as it is."""
        environment = self.build(seed, arguments)
        with closed_on_failure(environment):
            return ConcatObservationWrapper(environment) if concat else environment


@dataclasses.dataclass(frozen=True)
class _Task(Name):
    name: str

    def build(self, seed: int | None, arguments: Mapping[str, Any]) -> Any:
        return load_task(self.name, seed, arguments)

    def task(self) -> str:
        return self.name

    def is_task(self) -> bool:
        return True

    def build_agent_ready(
        self, seed: int | None, arguments: Mapping[str, Any], concat: bool | None = None
    ) -> Any:
        if concat is None:
            concat = get_suite(self.name.partition(":")[0]).concat_observations
        environment = self.build(seed, arguments)
        with closed_on_failure(environment):
            return agent_ready(environment, concat)


@dataclasses.dataclass(frozen=True)
class _Recipe(Name):
    recipe: Recipe
    rest: str

    def build(self, seed: int | None, arguments: Mapping[str, Any]) -> Any:
        return self.recipe.build(self.rest, seed=seed, **arguments)

    def task(self) -> str | None:
        return None if self.recipe.task is None else self.recipe.task(self.rest)


@dataclasses.dataclass(frozen=True)
class _Configured(Name):
    config: Config
    inner: Name

    def build(self, seed: int | None, arguments: Mapping[str, Any]) -> Any:
        return self.config.build(self.inner.build, seed, arguments)

    def task(self) -> str | None:
        return self.inner.task()

    def own_seed(self) -> int | None:
        seed = self.config.seed(None)
        return self.inner.own_seed() if seed is None else seed


def is_name(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def resolve(name: FilePath, within: Sequence[str] = ()) -> Name:
    """`SUITE:TASK`, or else `RECIPE:TASK`, or else the path of a config file.

    Args:
        name: What the user wrote.
        within: The config files that led here, outermost first. A path is relative to the last.
    """
    if not is_name(name):
        raise ValueError(f"{_EXPECTED}, got {name!r:.60}.")
    text = os.fspath(name)
    prefix, colon, rest = text.partition(":")
    if isinstance(name, str) and colon:
        if prefix in list_suites():
            return _Task(name)
        if prefix in RECIPES:
            return _Recipe(RECIPES[prefix], rest)
    if not isinstance(name, str) or text.lower().endswith(SUFFIXES):
        if within:
            text = os.path.join(os.path.dirname(within[-1]), os.path.expanduser(text))
        return resolve_config(text, within)
    if colon:
        fix = suggestion(prefix, [*list_suites(), *RECIPES])
        raise ValueError(f"There is no suite {prefix!r}, and no such recipe. {fix}")
    raise ValueError(f"{_EXPECTED}, got {name!r:.60}. {_offer(text)}")


def resolve_config(source: Any, within: Sequence[str] = ()) -> Name:
    """A config, as a file or as data, with the name that it gives as its environment."""
    if is_name(source):
        path = os.path.expanduser(source)
        if len(within) >= _MAX_FILES or os.path.realpath(path) in map(os.path.realpath, within):
            raise ValueError(
                f"{path} leads back to itself, or through over {_MAX_FILES} files. "
                "End the chain with a task or a recipe."
            )
        if within and not os.path.isfile(path):
            raise ValueError(f"There is no file {path}. Its path starts at this file's folder.")
        within = (*within, path)
    config = Config(source)
    name = config.environment_name()
    with config.at_environment():
        inner = resolve(name, within)
        if (module := unimported_module(inner.task() or "")) is not None:
            raise ValueError(f"A config imports nothing. Import {module!r} in code first.")
    return _Configured(config, inner)


_EXPECTED = "Expected a name of the form SUITE:TASK or RECIPE:TASK, or a .yaml, .yml or .json file"


def _offer(task: str) -> str:
    """The whole names that a bare task may mean, among the suites that need no extra."""
    known = [f"{suite}:{item}" for suite in ("gym", *SUITES) for item in list_tasks(suite)]
    found = [name for name in known if name.partition(":")[2] == task]
    if not found and any(task.startswith(family.prefixes) for family in FAMILIES.values()):
        found = [f"gym:{task}"]
    if not found:
        near = {name.partition(":")[2].lower(): name for name in known}
        found = [near[key] for key in difflib.get_close_matches(task.lower(), near, 2, 0.8)]
    if found:
        return f"Did you mean {' or '.join(map(repr, found))}?"
    return f"An example is 'gym:CartPole-v1'. The suites are {', '.join(list_suites())}."
