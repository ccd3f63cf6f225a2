"""Packages that add tasks to Gymnasium's registry when they are imported."""

from __future__ import annotations

import sys
import traceback
from typing import NamedTuple

import numpy as np
from dm_env.specs import StringArray

from envkit.specs.conversions import from_spaces


class Family(NamedTuple):
    extra: str
    prefixes: tuple[str, ...]


FAMILIES = {
    "ale_py": Family("atari", ("ALE/",)),
    "gymnasium_robotics": Family(
        "robotics", ("Adroit", "AntMaze", "Fetch", "FrankaKitchen", "Hand", "PointMaze")
    ),
    "minigrid": Family("minigrid", ("MiniGrid-", "BabyAI-")),
}


def register_family_spaces() -> None:
    """Makes MiniGrid's missions strings, unless the user has said what they are."""
    missions = sys.modules.get("minigrid.core.mission")
    if missions is not None and missions.MissionSpace not in from_spaces.SPACES:
        from_spaces.register_space(missions.MissionSpace, lambda _: StringArray((), name="mission"))


def version_clash(error: AssertionError) -> str | None:
    """What to say if `error` is Gymnasium-Robotics failing to tell the type of a joint."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals.get("__name__") != "gymnasium_robotics.utils.mujoco_utils":
        return None
    mujoco, robotics = sys.modules["mujoco"], sys.modules["gymnasium_robotics"]
    # Since 3.12, MuJoCo's enums do not equal NumPy's integers.
    hinge = mujoco.mjtJoint.mjJNT_HINGE
    if hinge == np.int32(int(hinge)):
        return None
    return (
        f"gymnasium-robotics {robotics.__version__} needs mujoco 3.11 or earlier for this task, "
        f'and this is {mujoco.__version__}. Run: pip install "mujoco<3.12", and add dm_control to '
        "that command if you use it."
    )


def unimported_module(name: str) -> str | None:
    """The module that loading `gym:MODULE:ID` would import, unless it is one of the families."""
    module = name.removeprefix("gym:").rpartition(":")[0] if name.startswith("gym:") else ""
    return module if module and module not in FAMILIES and module not in sys.modules else None
