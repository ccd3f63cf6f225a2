"""gymnax's tasks as the suite `gymnax`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array, DiscreteArray

from envkit._extras import require
from envkit._types import SpecTree, TimeStep
from envkit.bridges.engines.jax_functions import JaxEngine
from envkit.core.pace import Pace
from envkit.errors import UnsupportedError
from envkit.specs.bounds import bounded
from envkit.specs.timesteps import LAST, MID
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.suite import engine_suite, unknown_task

_FINAL = "final_observation"
# Their observations leave the bounds that they declare.
_FALSE_BOUNDS = (
    "GaussianBandit-misc",
    "MemoryChain-bsuite",
    "MetaMaze-misc",
    "UmbrellaChain-bsuite",
)


def _tasks() -> list[str]:
    return sorted(require("gymnax", "gymnax").registered_envs)


def _factory(task: str) -> Any:
    if task not in _tasks():
        raise unknown_task("gymnax", task, _tasks())
    return require("gymnax.registration", "gymnax")._registry[task]


def _fields(params: Any) -> dict[str, Any]:
    return {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}


def _examples(task: str) -> dict[str, Any]:
    return {**_fields(_factory(task)().default_params), **examples_of(_factory(task))}


def _spec(space: Any, name: str) -> SpecTree:
    if hasattr(space, "n"):
        return DiscreteArray(space.n, space.dtype, name)
    if isinstance(parts := getattr(space, "spaces", None), dict):
        return {key: _spec(part, key) for key, part in parts.items()}
    if parts is not None:
        return tuple(_spec(part, name) for part in parts)
    shape = tuple(np.atleast_1d(space.shape).astype(int).tolist())
    return bounded(shape, space.dtype, np.asarray(space.low), np.asarray(space.high), name)


def _reset(source: Any, params: Any, key: Any) -> Any:
    observation, state = source.reset_env(key, params)
    return state, dm_env.restart(observation)


def _step(source: Any, params: Any, state: Any, action: Any, key: Any) -> Any:
    # Its `step` would restart at once, and pay for a reset every time.
    observation, state, reward, terminated, info = source.step_env(key, state, action, params)
    truncated = source.is_truncated(state, params)
    return state, _timestep(observation, reward, terminated, truncated), info


def _wrapped_reset(source: Any, params: Any, key: Any) -> Any:
    observation, state = source.reset(key, params)
    return state, dm_env.restart(observation)


def _wrapped_step(source: Any, params: Any, state: Any, action: Any, key: Any) -> Any:
    _, state, reward, terminated, truncated, info = source.step(key, state, action, params)
    info = dict(info)
    return state, _timestep(info.pop(_FINAL), reward, terminated, truncated), info


def _timestep(observation: Any, reward: Any, terminated: Any, truncated: Any) -> TimeStep:
    jnp = require("jax.numpy", "gymnax")
    step_type = jnp.where(terminated | truncated, LAST, MID)
    return TimeStep(step_type, reward, jnp.where(terminated, 0.0, 1.0), observation)


def _is_wrapped(source: Any) -> bool:
    """Whether `reset` or `step` adds anything, which `reset_env` and `step_env` would skip."""
    base, kind = require("gymnax.environments.environment", "gymnax").Environment, type(source)
    return any(getattr(kind, name, None) is not getattr(base, name) for name in ("reset", "step"))


def _require_final_observation(name: str, source: Any, params: Any) -> None:
    """Tries one step, since a wrapper may change the observation and forget the one in the info."""
    jax = require("jax", "gymnax")
    key = jax.random.PRNGKey(0)
    state, action = source.reset(key, params)[1], source.action_space(params).sample(key)
    observation, _, _, terminated, truncated, info = source.step(key, state, action, params)
    is_kept = _FINAL in info and (
        terminated
        or truncated
        or jax.tree.all(jax.tree.map(np.array_equal, observation, info[_FINAL]))
    )
    if not is_kept:
        raise UnsupportedError(
            f"{name}: its step does not give its observation as info[{_FINAL!r}], so an episode's "
            "last one is lost. Have its wrappers change both alike, or use envkit's wrappers."
        )


def _engine(
    task: str, seeds: Sequence[int], workers: int | None, arguments: dict[str, Any]
) -> JaxEngine:
    name, factory = f"gymnax:{task}", _factory(task)
    own = parameter_names(factory)
    source = factory(**{key: value for key, value in arguments.items() if key in own})
    refuse_unknown(name, arguments, [*own, *_fields(source.default_params)])
    params = source.default_params.replace(**{k: v for k, v in arguments.items() if k not in own})
    observations = _spec(source.observation_space(params), "observation")
    if task in _FALSE_BOUNDS:
        observations = Array(observations.shape, observations.dtype, observations.name)
    spec = observations, _spec(source.action_space(params), "action")
    functions = _reset, _step
    if _is_wrapped(source):
        _require_final_observation(name, source, params)
        functions = _wrapped_reset, _wrapped_step
    reset, step = (functools.partial(function, source, params) for function in functions)
    engine = JaxEngine(reset, step, spec, seeds, name)
    engine.settings, engine.pace = arguments, Pace().limited(int(params.max_steps_in_episode))
    return engine


SUITE = engine_suite(_engine, _tasks, _examples)
