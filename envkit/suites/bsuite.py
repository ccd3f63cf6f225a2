"""The Behaviour Suite as the suite `bsuite`."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any

from envkit._extras import require
from envkit._types import FilePath
from envkit.bridges.plain import DmEnvWrapper
from envkit.bridges.saving.object_state import load_objects, save_objects
from envkit.core.walking import walk
from envkit.errors import UnsupportedError
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.suite import Suite, unknown_task


def _draw_start(layer: Any, limit: float) -> float:
    return layer._rng.uniform(-limit, limit)


def _is_data_set(layer: Any, name: str, value: Any) -> bool:
    return name in ("_images", "_labels")


class BsuiteWrapper(DmEnvWrapper):
    """A bsuite environment. `bsuite_num_episodes` and `bsuite_info` are reachable through it."""

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        core = self._chain()[-1]
        start = vars(core).get("_init_fn")
        if inspect.isfunction(start):
            # The cartpoles' closure would go on drawing from the original's generator in a copy.
            limit = inspect.getclosurevars(start).nonlocals.get("init_range")
            if limit is not None:
                core._init_fn = functools.partial(_draw_start, core, limit)

    def __getstate__(self) -> dict[str, Any]:
        # bsuite's wrappers forward every attribute, and recurse without end while half built.
        *outer, core = self._chain()
        shells = [(type(layer), {**vars(layer), "_env": None}) for layer in outer]
        return {**vars(self), "_environment": (core, shells)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        source, shells = state["_environment"]
        for cls, attributes in reversed(shells):
            layer: Any = object.__new__(cls)
            layer.__dict__.update(attributes, _env=source)
            source = layer
        self.__dict__.update(state, _environment=source)

    def _chain(self) -> list[Any]:
        return list(walk(self._environment, ["_env"]))

    def _why_not_copied(self) -> str | None:
        if not any("_logger" in vars(layer) for layer in self._chain()):
            return None
        return (
            "bsuite's CSV logger is on, and would log episodes that never were. "
            "Leave results_dir out."
        )

    def _unlogged(self, action: str) -> list[Any]:
        if (reason := self._why_not_copied()) is not None:
            raise UnsupportedError(f"{type(self).__name__} cannot {action}: {reason}")
        return self._chain()

    def _save_inside(self) -> Any:
        return save_objects(self._unlogged("snapshot"), _is_data_set)

    def _load_inside(self, state: Any) -> None:
        load_objects(self._unlogged("restore"), state, _is_data_set)


def _tasks() -> list[str]:
    return list(require("bsuite.sweep", "bsuite").SWEEP)


def _stochastic_deep_sea(size: int, mapping_seed: int = 0, seed: int | None = None) -> Any:
    # bsuite's own loader for this experiment takes no seed.
    deep_sea = require("bsuite.environments.deep_sea", "bsuite")
    source = deep_sea.DeepSea(size, deterministic=False, seed=seed, mapping_seed=mapping_seed)
    sweep = require("bsuite.experiments.deep_sea_stochastic.sweep", "bsuite")
    source.bsuite_num_episodes = sweep.NUM_EPISODES
    return source


def _experiment(task: str) -> tuple[Any, dict[str, Any]]:
    """The function that builds the task, and the sweep's settings for it."""
    settings = require("bsuite.sweep", "bsuite").SETTINGS
    if task not in settings:
        raise unknown_task("bsuite", task, _tasks())
    builders = {
        **require("bsuite.bsuite", "bsuite").EXPERIMENT_NAME_TO_ENVIRONMENT,
        "deep_sea_stochastic": _stochastic_deep_sea,
    }
    return builders[task.partition("/")[0]], dict(settings[task])


def _examples(task: str) -> dict[str, Any]:
    build, settings = _experiment(task)
    return {**examples_of(build), **settings}


def _load(
    task: str,
    seed: int | None,
    *,
    results_dir: FilePath | None = None,
    overwrite: bool = False,
    **arguments: Any,
) -> BsuiteWrapper:
    build, settings = _experiment(task)
    accepted = parameter_names(build)
    refuse_unknown(f"bsuite:{task}", arguments, [*accepted, "results_dir", "overwrite"])
    for key, value in arguments.items() if results_dir is not None else ():
        own = settings.get(key, inspect.signature(build).parameters[key].default)
        if value != own:
            raise ValueError(
                f"bsuite:{task}: {key} must stay {own!r} with results_dir, got {value!r:.60}. "
                f"bsuite would score the logs as those of {task}. Leave one of the two out."
            )
    # `load_from_id` takes no seed. `mapping_seed` stays: it is part of the task.
    seeded = {"seed": seed} if seed is not None and "seed" in accepted else {}
    source = build(**{**settings, **seeded, **arguments})
    if results_dir is not None:
        logging = require("bsuite.logging.csv_logging", "bsuite")
        source = logging.wrap_environment(source, task, os.path.abspath(results_dir), overwrite)
    return BsuiteWrapper(source)


SUITE = Suite(_load, _tasks, examples=_examples)
