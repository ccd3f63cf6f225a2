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
from envkit.core.record import record_of
from envkit.core.seeding import first_seed, origin_of
from envkit.core.walking import walk
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError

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
    origin = origin_of(environment)
    run: dict[str, Any] = {
        "name": None if origin is None else origin.name,
        "seed": first_seed(environment) if seed is None else seed,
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
    records = [record_of(layer) for layer in walk(environment)]
    reseeded = next((item.reseeded for item in records if item.reseeded is not None), None)
    return {
        "seed": seed if reseeded is None else reseeded,
        "reseeds": int(reseeded is not None),
        "resets": 0,
        "after": None,
        "used": any(item.used for item in records),
    }


def write_run(directory: pathlib.Path, run: dict[str, Any]) -> str:
    """Writes a file of the run's own, since several may share the folder, and returns its id."""
    identifier = uuid.uuid4().hex
    (directory / "runs").mkdir(exist_ok=True)
    with atomic_write(directory / "runs" / f"{identifier}.json") as file:
        file.write(json.dumps(run, indent=2).encode())
    return identifier
