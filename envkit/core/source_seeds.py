"""Reseeds dm_control's and bsuite's own environments, which have no `reseed`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from envkit._extras import loaded_class, require

# The mazes and the two-touch task draw from more than composer's `random_state`.
_UNSEEDABLE = {
    "dm_control.locomotion.tasks.random_goal_maze": "NullGoalMaze",
    "dm_control.locomotion.tasks.reach": "TwoTouch",
}


def source_reseeder(stack: Sequence[Any]) -> Callable[[int], None] | None:
    """What reseeds the source at the end of `stack`, if it is one of those."""
    source = stack[-1]
    if isinstance(source, loaded_class("dm_control.rl.control", "Environment")):
        if isinstance(source.task, loaded_class("dm_control.suite.base", "Task")):
            return functools.partial(_reseed_control, source)
    elif isinstance(source, loaded_class("dm_control.composer", "Environment")):
        if not any(isinstance(source.task, loaded_class(*path)) for path in _UNSEEDABLE.items()):
            return source.random_state.seed
    elif _is_bsuite(source, "discounting_chain", "DiscountingChain") or _has_bsuite_rng(source):
        return functools.partial(_reseed_bsuite, stack)
    return None


def _reseed_control(source: Any, seed: int) -> None:
    random, model = source.task.random, source.physics.model
    random.seed(seed)
    # An LQR task draws its springs as it is built.
    if isinstance(source.task, loaded_class("dm_control.suite.lqr", "LQRLevel")):
        lqr = require("dm_control.suite.lqr", "control")
        drawn = lqr.Physics.from_xml_string(*lqr.get_model_and_assets(model.nq, model.nu, random))
        model.jnt_stiffness[:] = drawn.model.jnt_stiffness


def _is_bsuite(layer: Any, module: str, name: str) -> bool:
    return isinstance(layer, loaded_class(f"bsuite.environments.{module}", name))


def _has_bsuite_rng(layer: Any) -> bool:
    return _is_bsuite(layer, "base", "Environment") and "_rng" in vars(layer)


def _reseed_bsuite(stack: Sequence[Any], seed: int) -> None:
    for layer in filter(_has_bsuite_rng, stack):
        layer._rng.seed(seed)
    # Two tasks draw once as they are built, so a load with this seed starts after that.
    source = stack[-1]
    if _is_bsuite(source, "memory_chain", "MemoryChain"):
        source._rng.binomial(1, 0.5, source._num_bits)
        source._rng.randint(source._num_bits)
    elif _is_bsuite(source, "umbrella_chain", "UmbrellaChain"):
        source._rng.binomial(1, 0.5)
