"""jumanji's tasks as the suite `jumanji`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._extras import require
from envkit._types import SpecTree, TimeStep
from envkit.bridges.engines.jax_functions import JaxEngine
from envkit.core.pace import Pace
from envkit.specs.bounds import bounded
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import Path, map_leaves, path_name
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.suite import engine_suite, unknown_task


def _tasks() -> list[str]:
    return sorted(require("jumanji", "jumanji").registered_environments())


def _factory(task: str) -> Any:
    if task not in _tasks():
        raise unknown_task("jumanji", task, _tasks())
    registration = require("jumanji.registration", "jumanji")
    entry = registration._REGISTRY[task]
    return functools.partial(registration.load(entry.entry_point), **entry.kwargs)


def _examples(task: str) -> dict[str, Any]:
    return examples_of(_factory(task))


def _spec(spec: Any) -> SpecTree:
    return require("jumanji.specs", "jumanji").jumanji_specs_to_dm_env_specs(spec)


def _observation_spec(source: Any) -> SpecTree:
    """With room for the values that tasks give and do not declare."""
    # The count reaches the limit at LAST. TSP has no position until the first move.
    undeclared = {"step_count": _time_limit(source)}
    if type(source.unwrapped).__name__ == "TSP":
        undeclared["position"] = -1

    def widened(path: Path, leaf: Array) -> Array:
        value = undeclared.get(path_name(path))
        if value is None or not isinstance(leaf, BoundedArray):
            return leaf
        low, high = np.minimum(leaf.minimum, value), np.maximum(leaf.maximum, value)
        return bounded(leaf.shape, leaf.dtype, low, high, leaf.name)

    return map_leaves(widened, _spec(source.observation_spec))


def _discount_spec(source: Any) -> SpecTree:
    """Shaped as the values are: a task may declare one discount, and give one for each agent."""
    jax = require("jax", "jumanji")
    discount = jax.eval_shape(source.reset, jax.random.PRNGKey(0))[1].discount
    return BoundedArray(discount.shape, discount.dtype, 0, 1, "discount")


def _reset(source: Any, key: Any) -> Any:
    state, timestep = source.reset(key)
    return state, timestep, timestep.extras or {}


def _step(source: Any, state: Any, action: Any, key: Any) -> Any:
    later, timestep = source.step(state, action)  # The state has a key of its own.
    discount = timestep.discount
    if _time_limit(source):
        # Most tasks give discount 0 at the limit. One with a step to spare gives the true discount.
        longer = copy.copy(source)
        longer.time_limit += 1
        discount = longer.step(state, action)[1].discount
    seen = TimeStep(timestep.step_type, timestep.reward, discount, timestep.observation)
    return later, seen, timestep.extras or {}


def _time_limit(source: Any) -> int | None:
    return vars(source).get("time_limit")


def _engine(
    task: str, seeds: Sequence[int], workers: int | None, arguments: dict[str, Any]
) -> JaxEngine:
    name, factory = f"jumanji:{task}", _factory(task)
    refuse_unknown(name, arguments, parameter_names(factory))
    source = factory(**arguments)
    actions, rewards = _spec(source.action_spec), _spec(source.reward_spec)
    spec = EnvironmentSpec(_observation_spec(source), actions, rewards, _discount_spec(source))
    reset, step = (functools.partial(function, source) for function in (_reset, _step))
    engine = JaxEngine(reset, step, spec, seeds, name)
    engine.settings = arguments
    if limit := _time_limit(source):
        engine.pace = Pace().limited(int(limit))
    return engine


SUITE = engine_suite(_engine, _tasks, _examples)
