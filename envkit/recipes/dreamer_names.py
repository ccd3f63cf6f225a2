"""Dreamer's names for tasks, such as `dmc_cup_catch`, as names for `load`."""

from __future__ import annotations

from envkit._arguments import suggestion
from envkit.suites.registry import list_suites, list_tasks
from envkit.suites.suite import unknown_task


def suite_name(name: str, state_only: bool) -> str:
    suite, _, task = str(name).partition("_")
    if suite == "dmc":
        return _dmc(task, state_only)
    if suite not in list_suites() or not task:
        raise ValueError(
            f"dreamer: expected a name such as 'dmc_walker_walk', 'atari_pong' or "
            f"'gym_Pendulum-v1', got {name!r}. {suggestion(suite, ['dmc', *list_suites()])}"
        )
    return plain_name(name)


def plain_name(name: str) -> str:
    """`SUITE_TASK` as `SUITE:TASK`."""
    return str(name).replace("_", ":", 1)


def _dmc(task: str, state_only: bool) -> str:
    family, _, rest = task.partition("_")
    if family == "locom":
        return f"locomotion:{rest}"
    if family == "manip":
        is_whole = rest.endswith(("_features", "_vision"))
        return f"manipulation:{rest}" + (
            "" if is_whole else "_features" if state_only else "_vision"
        )
    # Matched whole, since domains and tasks both hold underscores.
    known = {item.replace(":", "_"): item for item in list_tasks("control")}
    known["cup_catch"] = "ball_in_cup:catch"
    if task not in known:
        raise unknown_task("dmc", task, known)
    return f"control:{known[task]}"
