"""Packages that add tasks to Gymnasium's registry when they are imported."""

from __future__ import annotations

from typing import NamedTuple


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
