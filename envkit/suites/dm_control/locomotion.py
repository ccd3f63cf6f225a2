"""dm_control's humanoid and rodent tasks as the suite `locomotion`."""

from __future__ import annotations

from typing import Any

from envkit.suites.arguments import examples_of, refuse_unknown
from envkit.suites.dm_control.composer import ComposerWrapper
from envkit.suites.opengl import import_dm_control
from envkit.suites.suite import Suite, unknown_task

_HUMANOID = ("run_corridor", "run_gaps", "run_walls", "go_to_target")
_MAZES = ("maze_forage", "heterogeneous_forage")
_RODENT = ("escape_bowl", "run_gaps", "maze_forage", "two_touch")


def _tasks() -> list[str]:
    humanoid = [f"cmu_humanoid_{name}" for name in _HUMANOID + _MAZES]
    return humanoid + [f"rodent_{name}" for name in _RODENT]


def _locomotion(module: str) -> Any:
    return import_dm_control(f"dm_control.locomotion.{module}")


def _run_corridor(random_state: int | None) -> Any:
    """The walls task of dm_control's examples, with no walls."""
    walker = _locomotion("walkers.cmu_humanoid").CMUHumanoidPositionControlled()
    walker.observables.egocentric_camera.enabled = True
    arena = _locomotion("arenas.corridors").EmptyCorridor(corridor_width=10, corridor_length=100)
    task = _locomotion("tasks.corridors").RunThroughCorridor(
        walker, arena, (0.5, 0, 0), target_velocity=3, physics_timestep=0.005, control_timestep=0.03
    )
    return import_dm_control("dm_control.composer").Environment(
        task, 30, random_state, strip_singleton_obs_buffer_dim=True
    )


def _load(task: str, seed: int | None, **arguments: Any) -> ComposerWrapper:
    name = task if task in _tasks() else f"cmu_{task}"
    if name not in _tasks():
        raise unknown_task("locomotion", task, _tasks())
    refuse_unknown(f"locomotion:{task}", arguments, ("cameras", "time_limit"))
    examples = "basic_rodent_2020" if name.startswith("rodent") else "basic_cmu_2019"
    build = getattr(_locomotion(f"examples.{examples}"), name, _run_corridor)
    # In these arenas the first camera looks down on all of it, and the second follows the walker.
    from_above = name.endswith((*_MAZES, "two_touch", "go_to_target"))
    return ComposerWrapper(build, seed, camera_id=int(from_above), **arguments)


SUITE = Suite(_load, _tasks, examples=lambda task: examples_of(ComposerWrapper))
