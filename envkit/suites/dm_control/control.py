"""The DeepMind Control Suite as the suite `control`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from envkit._arguments import suggestion
from envkit._types import TimeStep
from envkit.bridges.mujoco_parameters import (
    check_model_parameter,
    keep_model_parameters,
    set_model_parameter,
)
from envkit.core.bridge import HasConstraints, SetsParameters
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.dm_control.parameters import NAMED, recompile
from envkit.suites.dm_control.physics_bridge import PhysicsBridge, without_new_context
from envkit.suites.dm_control.safety import constraints
from envkit.suites.dm_control.snapshots import restore_task, save_task
from envkit.suites.opengl import import_dm_control
from envkit.suites.suite import Suite, unknown_task

# Each with a value of the kind that it takes.
_ENVIRONMENT_ARGUMENTS = {
    "control_timestep": 0.0,
    "n_sub_steps": 0,
    "flat_observation": False,
    "legacy_step": False,
}


@contextlib.contextmanager
def _after_initializing(task: Any, finish: Callable[[Any], object]) -> Iterator[None]:
    """Has `finish(physics)` follow the task's own start, before the first observation is read."""
    start, is_patched = task.initialize_episode, "initialize_episode" in vars(task)
    task.initialize_episode = lambda physics: (start(physics), finish(physics))
    try:
        yield
    finally:
        del task.initialize_episode
        if is_patched:
            task.initialize_episode = start


class ControlWrapper(PhysicsBridge, SetsParameters, HasConstraints):
    """A control-suite task. `physics` and `task` are reachable through it."""

    _reads_values = True

    def __init__(
        self, environment: Any, domain: str = "", task: str = "", upright_start: bool = False
    ) -> None:
        # The quadruped's first two cameras look at the arena, not at it.
        super().__init__(environment, camera_id=2 if domain == "quadruped" else 0)
        self._domain, self._task_name = domain, task
        # The quadruped that fetches starts upright by itself.
        self._stands_up = upright_start and task != "fetch"

    def _save_inside(self) -> Any:
        return save_task(f"{self._domain}:{self._task_name}", self._environment)

    def _load_inside(self, state: Any) -> None:
        restore_task(f"{self._domain}:{self._task_name}", self._environment, state)

    def own_constraints(self, coefficient: float) -> dict[str, Any]:
        return constraints(self._domain, coefficient)

    def check_physics_parameter(self, name: str, least: float) -> None:
        physics, named = self._environment.physics, NAMED.get(self._domain, {})
        if name not in named:
            if named and "." not in name:
                raise ValueError(
                    f"There is no physics parameter {name!r}. {suggestion(name, named)} "
                    "MuJoCo's own are written as in body.torso.mass."
                )
            check_model_parameter(physics.model.ptr, name, least)

    def set_physics_parameter(self, name: str, value: float) -> None:
        physics, named = self._environment.physics, NAMED.get(self._domain, {})
        if name not in named:
            set_model_parameter(physics.model.ptr, name, value)
        elif value != self._parameters.get(name):
            recompile(physics, self._domain, self._task_name, name, value)
            for other, kept in self._parameters.items():
                if other not in named:
                    set_model_parameter(physics.model.ptr, other, kept)
        self._parameters[name] = value

    def _reset_source(self) -> TimeStep:
        physics, task = self._environment.physics, self._environment.task
        with without_new_context(physics), _after_initializing(task, self._finish_start):
            return super()._reset_source()

    def _finish_start(self, physics: Any) -> None:
        fields = {name: value for name, value in self._parameters.items() if "." in name}
        keep_model_parameters(physics.model.ptr, fields)
        if self._stands_up:
            half = self._environment.task.random.uniform(0, 2 * np.pi) / 2
            quadruped = import_dm_control("dm_control.suite.quadruped")
            quadruped._find_non_contacting_height(physics, (np.cos(half), 0, 0, np.sin(half)))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        timestep = super()._on_step(timestep)
        if timestep.last():
            # At its time limit, dm_control does not ask whether the task has also terminated.
            discount = self._environment.task.get_termination(self._environment.physics)
            if discount is not None:
                return timestep._replace(discount=self._read_discount(discount, ()))
        return timestep


def _tasks() -> list[str]:
    return [f"{domain}:{task}" for domain, task in import_dm_control("dm_control.suite").ALL_TASKS]


def _builder(task: str) -> Any:
    if task not in _tasks():
        raise unknown_task("control", task, _tasks())
    domain, name = task.split(":")
    return getattr(import_dm_control("dm_control.suite"), domain).SUITE[name]


def _examples(task: str) -> dict[str, Any]:
    flat = {**examples_of(_builder(task)), **_ENVIRONMENT_ARGUMENTS, "time_limit": 0.0, "random": 0}
    return {**flat, "task_kwargs": flat, "environment_kwargs": flat}


def _load(
    task: str,
    seed: int | None,
    *,
    task_kwargs: dict[str, Any] | None = None,
    environment_kwargs: dict[str, Any] | None = None,
    visualize_reward: bool = False,
    upright_start: bool = False,
    **arguments: Any,
) -> ControlWrapper:
    suite = import_dm_control("dm_control.suite")
    own = parameter_names(_builder(task))
    domain, name = task.split(":")
    arguments = {**(task_kwargs or {}), **arguments}
    refuse_unknown(
        f"control:{task}", arguments, [*own, *_ENVIRONMENT_ARGUMENTS, "visualize_reward"]
    )
    if upright_start and domain != "quadruped":
        raise ValueError(f"control:{task}: upright_start must be left out. It is the quadruped's.")
    if seed is not None and arguments.setdefault("random", seed) is not seed:
        raise ValueError(f"control:{task}: give seed or random, not both.")
    for_environment = {k: arguments.pop(k) for k in _ENVIRONMENT_ARGUMENTS if k in arguments}
    for_environment.update(environment_kwargs or {})
    source = suite.load(domain, name, arguments, for_environment, visualize_reward)
    return ControlWrapper(source, domain, name, upright_start)


SUITE = Suite(_load, _tasks, concat_observations=True, examples=_examples)
