"""The functions that build an environment from its name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import dm_env

from envkit._arguments import optional_seed, reads_switches
from envkit._types import FilePath
from envkit.bridges.adopting import adopt
from envkit.config.building import Config
from envkit.core.wrapper import EnvironmentWrapper
from envkit.names.resolver import is_name, resolve, resolve_config
from envkit.recipes.agent_ready import agent_ready

_Load = TypeVar("_Load", bound=Callable[..., Any])


def _refusing_split_names(function: _Load) -> _Load:
    """Looks before the arguments are bound, since a task would be taken for the seed."""

    @functools.wraps(function)
    def checked(*given: Any, **named: Any) -> Any:
        if len(given) > 1 and all(isinstance(part, str) for part in given):
            raise ValueError(
                f"load takes one whole name, and then a number as the seed. "
                f"Write load({':'.join(given)!r})."
            )
        return function(*given, **named)

    return checked  # type: ignore[return-value]


@_refusing_split_names
def load(name: FilePath, /, seed: int | None = None, **arguments: Any) -> EnvironmentWrapper:
    """Loads a task as a dm_env with the suite's own specs, or builds a recipe or a config file.

    Text that is given for a number or a bool is converted if it has one clear meaning, and is
    otherwise a `ValueError`. So `"3.7"` and `"1e3"` are numbers; `"false"`, `"no"`, `"off"` and
    `"0"`, in any case, are False; and their opposites are True. This holds in `task_kwargs` and in
    lists too, and for your own loaders and factories.

    envkit tells what an argument takes from its default or its annotation. If neither tells, text
    is passed on as it is. To take text as well as a number, annotate your parameter `int | str`.

    >>> load("gym:CartPole-v1", seed=0).observation_spec().shape
    (4,)

    Args:
        name: Such as `gym:CartPole-v1`, `control:walker:walk`, `atari-dopamine:pong` or
            `stack.yaml`.
        seed: Fixes the whole run. Episodes within it still differ.
        **arguments: Go to the suite or the recipe.
    """
    return resolve(name).build(seed, arguments)


@reads_switches
def make_environment(
    suite: FilePath | Any,
    task: str | None = None,
    *,
    seed: int | None = None,
    concat_observations: bool | None = None,
    **arguments: Any,
) -> EnvironmentWrapper:
    """A task with actions in [-1, 1], clipped, and everything in single precision.

    A recipe or a config file is a whole stack already, and is built as `load` builds it.

    >>> make_environment("gym", "Pendulum-v1", seed=0).reward_spec().dtype
    dtype('float32')

    Args:
        suite: The suite's name. Without `task`, it is a whole name as `load` takes it, or a dm_env
            or Gymnasium environment that you have made.
        task: The task's name within the suite.
        seed: Fixes the whole run.
        concat_observations: Whether to join the observation into one vector. By default, only the
            control suite's is, and those of suites that were registered so.
        **arguments: Go to the suite or the recipe.
    """
    name = resolve(suite if task is None else f"{suite}:{task}") if is_name(suite) else None
    if name is not None:
        return name.build_agent_ready(seed, arguments, concat_observations)
    if task is not None or arguments:
        raise TypeError(
            f"make_environment: {', '.join(arguments) or 'task'} cannot reach an environment that "
            "is already made. Give a name, or leave that out."
        )
    seed = optional_seed("make_environment", seed)
    environment = adopt(suite, "make_environment")
    if seed is not None:
        environment.reseed(seed)
    return agent_ready(environment, bool(concat_observations))


def from_config(
    config: FilePath | Mapping[str, Any] | Sequence[Any],
    environment: dm_env.Environment | None = None,
    *,
    seed: int | None = None,
    **arguments: Any,
) -> EnvironmentWrapper:
    """Builds the stack that a YAML file, a JSON file or a mapping describes.

    A config that names another file finds it from its own folder. The config's seed goes to the
    environment, and to each wrapper that takes a seed and has none in its `kwargs`. In a batch,
    each member's seed replaces them all.

    Nothing that a config names is imported or evaluated. For `gym:MODULE:ID`, import the module
    first, unless it is `minigrid`, `gymnasium_robotics` or `ale_py`. The names of wrappers and of
    their arguments are checked before anything is loaded.

    A file may be UTF-8 or UTF-16, with or without a byte order mark, and with any line ending. In
    YAML, `1e-3` is a number, `010` is ten and `None` is null. A key given twice is an error. A
    config may have at most 256 KiB, 20,000 values and 32 levels of nesting, with YAML's aliases
    counted as if written out. A chain of files may have at most 16.

    >>> from_config({"environment": "gym:CartPole-v1", "wrappers": ["frame_stacking"]}
    ... ).observation_spec().shape
    (4, 4)

    Args:
        config: Has `environment`, any name for `load`; its `kwargs`; a `seed`; and `wrappers`,
            innermost first, each a name or `{name, kwargs}`. Or it is only the list of wrappers.
        environment: What to wrap, for a config that names none.
        seed: Replaces every seed in the config.
        **arguments: Go to the suite, in place of the config's own.

    Raises:
        ValueError: The config is wrong. The message gives the line, where there is a file.
    """
    if environment is None:
        return resolve_config(config).build(seed, arguments)
    return Config(config).wrap(environment, seed, arguments)
