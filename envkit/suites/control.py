"""The DeepMind Control Suite as the suite `control`."""

from __future__ import annotations

from typing import Any

from dm_env import TimeStep

from envkit.suites.arguments import parameter_names, refuse_unknown
from envkit.suites.opengl import import_dm_control
from envkit.suites.registry import Suite, unknown_task
from envkit.wrappers.bridge import DmEnvWrapper

_ENVIRONMENT_ARGUMENTS = ("control_timestep", "n_sub_steps", "flat_observation", "legacy_step")


class ControlWrapper(DmEnvWrapper):
    """A control-suite task. `physics` and `task` are reachable through it."""

    def __init__(self, environment: Any, camera_id: int | str = 0) -> None:
        super().__init__(environment)
        self._camera_id = camera_id if environment.physics.model.ncam else -1

    def render(self, height: int = 240, width: int = 320, **options: Any) -> Any:
        """An RGB frame. `options`, such as `camera_id`, go to `physics.render`."""
        options.setdefault("camera_id", self._camera_id)
        return self._environment.physics.render(height, width, **options).copy()

    def _on_reseed(self, seed: int) -> None:
        self._environment.task.random.seed(seed)

    def _reset_source(self) -> TimeStep:
        # `quadruped:escape` asks for a rendering context only to send it the new terrain. One
        # that is made later reads the terrain by itself, so none is made for this.
        physics = self._environment.physics
        physics._make_rendering_contexts = lambda: None
        try:
            return super()._reset_source()
        finally:
            del physics._make_rendering_contexts

    def _step_source(self, action: Any) -> TimeStep:
        timestep = super()._step_source(action)
        if timestep.last():
            # At its time limit, dm_control does not ask whether the task has also terminated.
            discount = self._environment.task.get_termination(self._environment.physics)
            if discount is not None:
                return timestep._replace(discount=discount)
        return timestep


def _tasks() -> list[str]:
    return [f"{domain}:{task}" for domain, task in import_dm_control("dm_control.suite").ALL_TASKS]


def _load(
    task: str,
    seed: int | None,
    *,
    task_kwargs: dict[str, Any] | None = None,
    environment_kwargs: dict[str, Any] | None = None,
    visualize_reward: bool = False,
    **arguments: Any,
) -> ControlWrapper:
    suite = import_dm_control("dm_control.suite")
    if task not in _tasks():
        raise unknown_task("control", task, _tasks())
    domain, name = task.split(":")
    arguments = {**(task_kwargs or {}), **arguments}
    own = parameter_names(getattr(suite, domain).SUITE[name])
    refuse_unknown(
        f"control:{task}", arguments, [*own, *_ENVIRONMENT_ARGUMENTS, "visualize_reward"]
    )
    if seed is not None and arguments.setdefault("random", seed) is not seed:
        raise ValueError(f"control:{task}: give seed or random, not both.")
    for_environment = {k: arguments.pop(k) for k in _ENVIRONMENT_ARGUMENTS if k in arguments}
    for_environment.update(environment_kwargs or {})
    source = suite.load(domain, name, arguments, for_environment, visualize_reward)
    # The quadruped's first two cameras look at the arena, not at it.
    return ControlWrapper(source, camera_id=2 if domain == "quadruped" else 0)


SUITE = Suite(_load, _tasks, concat_observations=True)
