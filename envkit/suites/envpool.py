"""EnvPool's tasks as the suite `envpool`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from envkit._arguments import whole_number
from envkit._extras import require
from envkit.bridges.engines.envpool import EnvPoolEngine, pool_seeds
from envkit.suites.arguments import refuse_unknown
from envkit.suites.suite import engine_suite, unknown_task

# A batch sets these itself.
_TAKEN = ("num_envs", "seed", "env_seed", "gym_reset_return_info")
_DRAWING = {
    "from_pixels": False,
    "render_mode": None,
    **dict.fromkeys(("render_width", "render_height", "render_camera_id"), 0),
}


def _envpool() -> Any:
    return require("envpool", "envpool", "it needs Python 3.11 or later")


def _tasks() -> list[str]:
    return sorted(_envpool().list_all_envs())


def _examples(task: str) -> dict[str, Any]:
    if task not in _tasks():
        raise unknown_task("envpool", task, _tasks())
    config = _envpool().make_spec(task).config._asdict()
    return {key: value for key, value in config.items() if key not in _TAKEN} | _DRAWING


def _engine(
    task: str, seeds: Sequence[int], workers: int | None, arguments: dict[str, Any]
) -> EnvPoolEngine:
    name = f"envpool:{task}"
    refuse_unknown(name, arguments, _examples(task))
    if workers is not None:
        arguments = {"num_threads": workers, **arguments}
    batch_size = whole_number(name, "batch_size", arguments.get("batch_size", 0), 0, len(seeds))
    spares = batch_size - 1 if 0 < batch_size < len(seeds) else 0
    pool = _envpool().make_gymnasium(
        task, num_envs=len(seeds) + spares, env_seed=pool_seeds(seeds) + [0] * spares, **arguments
    )
    with warnings.catch_warnings():
        # It writes the bounds of its float32 spaces as float64.
        warnings.filterwarnings("ignore", ".*precision lowered")
        return EnvPoolEngine(pool, name, spares)


SUITE = engine_suite(_engine, _tasks, _examples)
