"""dm_control's robot-arm tasks as the suite `manipulation`."""

from __future__ import annotations

import functools
from typing import Any

from envkit.suites.arguments import examples_of, refuse_unknown
from envkit.suites.dm_control.composer import ComposerWrapper
from envkit.suites.opengl import import_dm_control
from envkit.suites.suite import Suite, unknown_task


def _tasks() -> list[str]:
    return list(import_dm_control("dm_control.manipulation").ALL)


def _load(task: str, seed: int | None, **arguments: Any) -> ComposerWrapper:
    if task not in _tasks():
        raise unknown_task("manipulation", task, _tasks())
    refuse_unknown(f"manipulation:{task}", arguments, ("cameras", "time_limit"))
    build = functools.partial(import_dm_control("dm_control.manipulation").load, task)
    return ComposerWrapper(build, seed, **arguments)


SUITE = Suite(_load, _tasks, examples=lambda task: examples_of(ComposerWrapper))
