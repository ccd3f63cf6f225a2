"""A JAX engine as pure functions, for the bottom of a traced stack."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._extras import require
from envkit._types import Mask, TimeStep, ValueTree
from envkit.bridges.jax_functions import JaxEngine
from envkit.specs.namespaces import namespace
from envkit.specs.step_types import FIRST


def chosen_rows(mask: Mask, these: Any, others: Any) -> Any:
    """A tree with the rows of `these` where the mask is true, and those of `others` elsewhere."""
    return JaxEngine._chosen(mask, these, others)


class JaxSource:
    """Its state is each member's key, its simulator's state, and its info."""

    def __init__(self, engine: JaxEngine) -> None:
        self._jax, self._engine = require("jax", "jax"), engine
        self._rows = rows = engine._rows
        given = engine._keys, engine._state, rows.actions.blank(engine.size), self._nobody()
        _, self._state_shapes, _, self._info_shapes, _ = self._jax.eval_shape(
            engine._stepped, *given
        )

    def _nobody(self) -> Mask:
        return np.zeros(self._engine.size, bool)

    def reset(self, key: Any) -> tuple[Any, TimeStep]:
        jax, engine = self._jax, self._engine
        everyone, blank = jax.numpy.asarray(~self._nobody()), engine._zeros(self._state_shapes)
        # The engine's keys are plain arrays, whichever kind the caller's is.
        keys = jax.vmap(jax.random.PRNGKey)(jax.random.bits(key, (engine.size,), np.uint32))
        keys, state, observation, first_info = engine._restarted(keys, blank, everyone)
        paid = self._rows.rewards.blank(engine.size), self._rows.discounts.blank(engine.size)
        timestep = self._read(TimeStep(FIRST, *paid, observation), everyone)
        return (keys, state, self._first_info(first_info)), timestep

    def step(self, state: Any, actions: ValueTree, restart: Mask) -> tuple[Any, TimeStep]:
        keys, own, _ = state
        keys, state, timestep, info, first_info = self._engine._stepped(keys, own, actions, restart)
        info = chosen_rows(restart, self._first_info(first_info), info)
        return (keys, state, info), self._read(timestep, restart)

    def info(self, state: Any) -> dict[str, Any]:
        return dict(state[2])

    def _first_info(self, given: dict[str, Any]) -> dict[str, Any]:
        """A state keeps one structure, so this has a step's keys, and zeros for those it lacks."""
        zeros = self._engine._zeros(self._info_shapes)
        return {key: given.get(key, blank) for key, blank in zeros.items()}

    def _read(self, timestep: TimeStep, first: Mask) -> TimeStep:
        xp, (observations, _, rewards, discounts) = namespace(first), self._rows
        return TimeStep(
            xp.astype(xp.where(first, FIRST, timestep.step_type), np.int8),
            rewards.blanked(rewards.reader.read_in(xp, timestep.reward, first.shape), first),
            discounts.blanked(discounts.reader.read_in(xp, timestep.discount, first.shape), first),
            observations.reader.read_in(xp, timestep.observation, first.shape),
        )
