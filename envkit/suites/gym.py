"""Gymnasium's registry as the suite `gym`."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from envkit._extras import install_hint
from envkit.bridges.gym import GymWrapper
from envkit.bridges.gym_seeds import awaits_seed
from envkit.core.bridge import PreparesRendering
from envkit.errors import MissingExtraError, UnsupportedError
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.gym_families import FAMILIES, register_family_spaces, version_clash
from envkit.suites.opengl import backend_variable, working_backend
from envkit.suites.suite import Suite, unknown_task

_EXTRAS = {"box2d": "box2d", "mujoco": "mujoco", **{k: v.extra for k, v in FAMILIES.items()}}


class MujocoGymWrapper(GymWrapper, PreparesRendering):
    """A Gymnasium MuJoCo task, which renders only with a back end that is known to work."""

    def render(self) -> Any:
        """An RGB frame."""
        with backend_variable(working_backend().lower().strip()):
            # Gymnasium draws into whichever context is current, which may be another task's.
            viewer = _mujoco_renderer(self._environment).viewer
            if viewer is not None:
                viewer.make_context_current()
            return self._environment.render().copy()

    def prepare_rendering(self, **options: Any) -> None:
        working_backend()


def _mujoco_renderer(source: Any) -> Any:
    core = source.unwrapped
    # The mazes and the kitchen of Gymnasium-Robotics hold another environment, which draws.
    holders: list[Any] = [
        core,
        *(getattr(core, name, None) for name in ("ant_env", "point_env", "robot_env")),
    ]
    return next((h.mujoco_renderer for h in holders if hasattr(h, "mujoco_renderer")), None)


def _is_retired(spec: Any) -> bool:
    """Gymnasium keeps some ids only to say where they have gone."""
    if spec.id == "Pusher-v4":
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return not importlib.metadata.version("mujoco").startswith("2.")
    return getattr(spec.entry_point, "__name__", "").startswith("_raise_")


def _tasks() -> list[str]:
    return sorted(name for name, spec in gymnasium.registry.items() if not _is_retired(spec))


def _find(task: str) -> Any:
    module, _, name = task.rpartition(":")
    if not module and name not in gymnasium.registry:
        module = next((m for m, family in FAMILIES.items() if name.startswith(family.prefixes)), "")
    if module:
        importlib.import_module(module)
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    versions = [
        spec for spec in gymnasium.registry.values() if re.sub(r"-v\d+$", "", spec.id) == name
    ]
    if not versions:
        hint = (
            f"Importing {module} did not register it."
            if module
            else f"If a package registers it when imported, name that as gym:MODULE:ID, such as "
            f"'gym:my_package:{name}'."
        )
        raise ValueError(f"{unknown_task('gym', task, _tasks())} {hint}")
    return max(versions, key=lambda spec: spec.version or 0)


def _creator(spec: Any) -> Any:
    entry = spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry


def _examples(task: str) -> dict[str, Any]:
    with _explained(task):
        spec = _find(task)
        examples = examples_of(_creator(spec), gymnasium.make)
    # What the id was registered with tells where the signature does not.
    return {**spec.kwargs, **{key: item for key, item in examples.items() if item is not None}}


def _make(task: str, seed: int | None, arguments: dict[str, Any]) -> Any:
    spec = _find(task)
    creator = _creator(spec)
    parameters = inspect.signature(creator).parameters
    takes_any = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
    if arguments and not takes_any:
        known = [*parameter_names(creator), *parameter_names(gymnasium.make)[1:], "options"]
        refuse_unknown(f"gym:{task}", arguments, known)
    metadata = getattr(creator, "metadata", None)
    modes = metadata.get("render_modes", ()) if isinstance(metadata, Mapping) else ()
    if "rgb_array" in modes and (takes_any or "render_mode" in parameters):
        # It costs nothing until `render` is called.
        arguments = {"render_mode": spec.kwargs.get("render_mode") or "rgb_array", **arguments}
    if awaits_seed(parameters, spec.kwargs):  # Only this fixes Meta-World's goal.
        arguments = {"seed": seed, **arguments}
    # The bridge does the checker's work, and casts what the checker would only warn of.
    return gymnasium.make(spec, **{"disable_env_checker": True, **arguments})


@contextlib.contextmanager
def _explained(task: str) -> Iterator[None]:
    """Says what to install, if the block fails for want of it."""
    try:
        yield
    except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
        cause = str(error.__cause__ or error)
        extras = [extra for word, extra in _EXTRAS.items() if word in cause.lower()]
        fix = install_hint(extras[0]) if extras else "Install the package that provides it."
        raise MissingExtraError(f"gym:{task} cannot be imported ({cause}). {fix}") from None
    except AssertionError as error:
        if (clash := version_clash(error)) is None:
            raise
        raise UnsupportedError(f"gym:{task}: {clash}") from error


def _load(
    task: str, seed: int | None, options: Mapping[str, Any] | None = None, **arguments: Any
) -> GymWrapper:
    with _explained(task):
        source = _make(task, seed, arguments)
    register_family_spaces()
    draws = source.render_mode == "rgb_array" and _mujoco_renderer(source) is not None
    return (MujocoGymWrapper if draws else GymWrapper)(source, seed=seed, options=options)


SUITE = Suite(_load, _tasks, examples=_examples)
