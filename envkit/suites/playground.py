"""MuJoCo Playground's tasks as the suite `playground`."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import dm_env
from dm_env.specs import Array, BoundedArray

from envkit._arguments import whole_number
from envkit._extras import require
from envkit._types import TimeStep
from envkit.bridges.engines.jax_functions import JaxEngine
from envkit.core.pace import Pace
from envkit.errors import UnsupportedError
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import map_leaves, path_name
from envkit.specs.timesteps import LAST, MID
from envkit.suites.arguments import refuse_unknown
from envkit.suites.suite import engine_suite, unknown_task

_COUNTS = ("episode_length", "action_repeat")
_DOWNLOAD = "from mujoco_playground._src import mjx_env; mjx_env.ensure_menagerie_exists()"


def _playground(module: str = "") -> Any:
    return require(f"mujoco_playground{module}", "playground", "it needs Python 3.11 or later")


def _robots() -> list[str]:
    return [*_playground().locomotion.ALL_ENVS, *_playground().manipulation.ALL_ENVS]


def _tasks() -> list[str]:
    # The registry's own list is fixed at import, so it lacks the tasks that a user registers.
    return sorted([*_playground().dm_control_suite.ALL_ENVS, *_robots()])


def _default_config(task: str) -> Any:
    if task not in _tasks():
        raise unknown_task("playground", task, _tasks())
    config = _playground().registry.get_default_config(task)
    if "impl" in config:
        config.impl = "jax"
    return config


def _examples(task: str) -> dict[str, Any]:
    return dict(_default_config(task).to_dict())


def _override(name: str, config: Any, arguments: Mapping[str, Any]) -> None:
    """A dict changes only the entries that it names, where Playground would drop the others."""
    refuse_unknown(name, arguments, config.keys())
    for key, value in arguments.items():
        if isinstance(value, Mapping) and isinstance(config[key], type(config)):
            _override(f"{name}'s {key}", config[key], value)
        elif key in _COUNTS:
            config[key] = whole_number(name, key, value)
        else:
            config[key] = value


def _source(name: str, task: str, config: Any) -> Any:
    if config.get("impl", "jax") != "jax" or config.get("vision"):
        raise UnsupportedError(
            f"{name} runs only with impl='jax' and vision=False. Warp, which vision needs too, "
            "shares arrays among all members, and envkit keeps each member's state apart."
        )
    # Playground would clone a large repository into its own installation, unasked.
    if task in _robots() and not _playground("._src.mjx_env").MENAGERIE_PATH.exists():
        raise FileNotFoundError(
            f"{name} needs the robots of MuJoCo Menagerie. To have Playground clone them from "
            f'GitHub, run: python -c "{_DOWNLOAD}"'
        )
    return _playground().registry.load(task, config)


def _spec(source: Any) -> EnvironmentSpec:
    jax = require("jax", "playground")
    state = jax.eval_shape(source.reset, jax.random.PRNGKey(0))
    observations = map_leaves(
        lambda path, leaf: Array(leaf.shape, leaf.dtype, path_name(path) or "observation"),
        state.obs,
    )
    dtype = state.reward.dtype
    # Not the actuators' ranges: a robot's task scales an action and adds it to a pose.
    actions = BoundedArray((source.action_size,), dtype, -1, 1, "action")
    discounts = BoundedArray((), dtype, 0, 1, "discount")
    return EnvironmentSpec(observations, actions, Array((), dtype, "reward"), discounts)


def _reset(source: Any, key: Any) -> Any:
    state = source.reset(key)
    steps = require("jax.numpy", "playground").int32(0)
    return (state, steps), dm_env.restart(state.obs), state.metrics


def _step(source: Any, limit: int, repeat: int, counted: Any, action: Any, key: Any) -> Any:
    """Adds the time limit and the action repeat, which Playground leaves to its trainers."""
    jax = require("jax", "playground")

    def is_over(state: Any, steps: Any) -> Any:
        return (state.done != 0) | (steps >= limit)

    def advance(state: Any, steps: Any) -> Any:
        state = source.step(state, action)  # The state has a key of its own.
        return (state, steps + 1), state.reward

    def stay(state: Any, steps: Any) -> Any:
        return (state, steps), jax.numpy.zeros_like(state.reward)

    def again(counted: Any, _: None) -> Any:
        return jax.lax.cond(is_over(*counted), stay, advance, *counted)

    counted, reward = advance(*counted)
    if repeat > 1:
        counted, rewards = jax.lax.scan(again, counted, length=repeat - 1)
        reward += rewards.sum()
    state = counted[0]
    step_type = jax.numpy.where(is_over(*counted), LAST, MID)
    discount = (state.done == 0).astype(reward.dtype)
    return counted, TimeStep(step_type, reward, discount, state.obs), state.metrics


def _engine(
    task: str, seeds: Sequence[int], workers: int | None, arguments: dict[str, Any]
) -> JaxEngine:
    name, config = f"playground:{task}", _default_config(task)
    _override(name, config, arguments)
    source = _source(name, task, config)
    limit, repeat = config.episode_length, config.action_repeat
    reset, step = functools.partial(_reset, source), functools.partial(_step, source, limit, repeat)
    engine = JaxEngine(reset, step, _spec(source), seeds, name)
    engine.settings, engine.pace = arguments, Pace(1 / source.dt, limit).repeated(repeat)
    return engine


SUITE = engine_suite(_engine, _tasks, _examples)
