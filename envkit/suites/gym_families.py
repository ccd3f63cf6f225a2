"""Packages that add tasks to Gymnasium's registry when they are imported."""

from __future__ import annotations

import sys
from typing import NamedTuple

from dm_env.specs import StringArray

from envkit.specs import from_spaces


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


def unimported_module(name: str) -> str | None:
    """The module that loading `gym:MODULE:ID` would import, unless it is one of the families."""
    module = name.removeprefix("gym:").rpartition(":")[0] if name.startswith("gym:") else ""
    return module if module and module not in FAMILIES and module not in sys.modules else None
