"""Notes what a recorder was recording: the stack, its seed, and the simulators' versions."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import pathlib
import platform
import sys
import uuid
from typing import Any

import envkit
from envkit._files import atomic_write
from envkit.config import to_config
from envkit.errors import UnsupportedError
from envkit.wrappers.base import layers
from envkit.wrappers.writing import WritingWrapper

# Module and distribution, for the packages that decide a trajectory.
_SIMULATORS = {
    "Box2D": "box2d",
    "ale_py": "ale-py",
    "bsuite": "bsuite",
    "cv2": "opencv-python-headless",
    "dm_control": "dm_control",
    "dm_env": "dm-env",
    "gym": "gym",
    "gymnasium": "gymnasium",
    "gymnasium_robotics": "gymnasium-robotics",
    "minigrid": "minigrid",
    "mujoco": "mujoco",
    "numpy": "numpy",
    "pettingzoo": "pettingzoo",
    "pyspiel": "open_spiel",
    "stable_retro": "stable-retro",
}


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "envkit": envkit.__version__}
    for module, distribution in _SIMULATORS.items():
        if module in sys.modules:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                found[distribution] = importlib.metadata.version(distribution)
    return found


def describe_run(environment: Any, seed: int | None) -> dict[str, Any]:
    attributes = (vars(layer) for layer in layers(environment))
    origin = next((own["_origin"] for own in attributes if "_origin" in own), None)
    if seed is None and origin is None:
        built_with = vars(layers(environment)[-1]).get("_arguments")
        seed = built_with[1].get("seed") if built_with else None
    run = {
        "name": getattr(origin, "name", None),
        "seed": getattr(origin, "seed", None) if seed is None else seed,
        "stack": repr(environment),
        "versions": _versions(),
        "config": None,
    }
    while isinstance(environment, WritingWrapper):
        environment = environment.environment
    try:
        run["config"] = json.loads(json.dumps(to_config(environment)))
    except (ValueError, TypeError, UnsupportedError) as error:
        run["config_error"] = str(error)
    return run


def seeding(environment: Any, seed: int | None) -> dict[str, Any]:
    """The last seed that the stack was given, and what has happened to it since."""
    own = [vars(layer) for layer in layers(environment)]
    reseeded = next((a["_reseeded"] for a in own if a.get("_reseeded") is not None), None)
    return {
        "seed": seed if reseeded is None else reseeded,
        "reseeds": int(reseeded is not None),
        "resets": 0,
        "used": any(attributes.get("_used") for attributes in own),
    }


def write_run(directory: pathlib.Path, run: dict[str, Any]) -> str:
    """Writes a file of the run's own, since several may share the folder, and returns its id."""
    identifier = uuid.uuid4().hex
    (directory / "runs").mkdir(exist_ok=True)
    with atomic_write(directory / "runs" / f"{identifier}.json") as file:
        file.write(json.dumps(run, indent=2).encode())
    return identifier
