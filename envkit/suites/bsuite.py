"""The Behaviour Suite as the suite `bsuite`."""

from __future__ import annotations

import os
from typing import Any

from envkit._extras import require
from envkit.suites.arguments import parameter_names, refuse_unknown
from envkit.suites.registry import Suite, unknown_task
from envkit.wrappers.bridge import DmEnvWrapper


class BsuiteWrapper(DmEnvWrapper):
    """A bsuite environment. `bsuite_num_episodes` and `bsuite_info` are reachable through it."""

    def _on_reseed(self, seed: int) -> None:
        layer = self._environment
        while layer is not None:
            # In place, since the cartpoles hold their generator in a closure too.
            if "_rng" in vars(layer):
                layer._rng.seed(seed)
            layer = vars(layer).get("_env")


def _tasks() -> list[str]:
    return list(require("bsuite.sweep", "bsuite").SWEEP)


def _stochastic_deep_sea(size: int, mapping_seed: int = 0, seed: int | None = None) -> Any:
    # bsuite's own loader for this experiment takes no seed.
    deep_sea = require("bsuite.environments.deep_sea", "bsuite")
    source = deep_sea.DeepSea(size, deterministic=False, seed=seed, mapping_seed=mapping_seed)
    sweep = require("bsuite.experiments.deep_sea_stochastic.sweep", "bsuite")
    source.bsuite_num_episodes = sweep.NUM_EPISODES
    return source


def _load(
    task: str,
    seed: int | None,
    *,
    results_dir: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **arguments: Any,
) -> BsuiteWrapper:
    settings = require("bsuite.sweep", "bsuite").SETTINGS
    if task not in settings:
        raise unknown_task("bsuite", task, _tasks())
    builders = {
        **require("bsuite.bsuite", "bsuite").EXPERIMENT_NAME_TO_ENVIRONMENT,
        "deep_sea_stochastic": _stochastic_deep_sea,
    }
    build = builders[task.partition("/")[0]]
    accepted = parameter_names(build)
    refuse_unknown(f"bsuite:{task}", arguments, [*accepted, "results_dir", "overwrite"])
    # `load_from_id` takes no seed. `mapping_seed` stays: it is part of the task.
    seeded = {"seed": seed} if seed is not None and "seed" in accepted else {}
    source = build(**{**settings[task], **seeded, **arguments})
    if results_dir is not None:
        logging = require("bsuite.logging.csv_logging", "bsuite")
        source = logging.wrap_environment(source, task, os.fspath(results_dir), overwrite)
    return BsuiteWrapper(source)


SUITE = Suite(_load, _tasks)
