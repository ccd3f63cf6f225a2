"""An engine, which steps all its members in one call, as a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from envkit._arguments import optional_seed, whole_number
from envkit._seeds import member_seeds, seed_or_random
from envkit._types import Indices, Mask, SpecTree, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.batch.protocol import MAX_SIZE, SplitBatch
from envkit.bridges.engine import Engine
from envkit.bridges.jax_functions import JaxEngine
from envkit.core.pace import Pace
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.step_types import FIRST


class EngineBatch(SplitBatch, BatchEnvironment):
    """What `from_jax` returns, and `make` for EnvPool and gymnax."""

    def __init__(self, engine: Engine, seed: int | None) -> None:
        self._engine, self._given_seed = engine, seed
        super().__init__(engine.spec, engine.size)

    def _label(self) -> str:
        return self._engine.name

    def _build_settings(self) -> dict[str, Any]:
        return self._engine.settings

    def _paced(self, inner: Pace) -> Pace:
        return self._engine.pace

    def _reset(self, members: Indices) -> ValueTree:
        return self._field_rows.observations.read(self._engine.reset(members), len(members))

    def _send(self, actions: ValueTree, restart: Mask) -> None:
        self._engine.send(actions, restart)

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        step_type, reward, discount, observation = self._engine.receive()
        (observations, _, rewards, discounts), lead = self._field_rows, (self._size,)
        step_type = step_type.astype(np.int8)
        step_type[restart] = FIRST
        reward, discount = rewards.reader.read(reward, lead), discounts.reader.read(discount, lead)
        for leaf in rewards.flatten(reward):
            leaf[restart] = 0
        for leaf in discounts.flatten(discount):
            leaf[restart] = 1
        return TimeStep(step_type, reward, discount, observations.reader.read(observation, lead))

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return [self._engine.info(member) for member in members.tolist()]

    def _reseed(self, seed: int) -> None:
        self._engine.reseed(np.arange(self._size), member_seeds(seed, self._size))

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        if name != "reseed" or arguments is None:
            return super()._access(members, name, arguments)
        return self._reseed_members(members, *arguments[0], **arguments[1])

    def _reseed_members(self, members: Indices, seed: int) -> list[None]:
        seed = whole_number("reseed", "seed", seed, 0, 2**32 - 1)
        self._engine.reseed(members, [seed] * len(members))
        return [None] * len(members)

    def _get_state(self) -> Any:
        return self._engine.save()

    def _set_state(self, state: Any) -> None:
        self._engine.load(state)

    def _can_render(self) -> bool:
        return self._engine.renders

    def _render(self, members: Indices) -> list[Any]:
        return self._engine.render(members)

    def _close(self) -> None:
        self._engine.close()


def from_jax(
    reset: Callable[[Any], tuple[Any, ...]],
    step: Callable[[Any, Any, Any], tuple[Any, ...]],
    spec: EnvironmentSpec | Sequence[SpecTree],
    size: int,
    seed: int | None = None,
) -> BatchEnvironment:
    """Pure JAX functions for one environment, as a batch whose step is one compiled call.

    `step` must not restart an episode by itself. The batch does that on the next step, so LAST
    carries the true last observation. Timesteps come out as NumPy arrays.

    Args:
        reset: Takes a random key, and returns `(state, timestep)`. The state is any tree of arrays.
        step: Takes the state, the action and a key, and returns the same. A timestep is anything
            with dm_env's four fields. Either function may add a dict of arrays, for `get_info`.
        spec: One member's `EnvironmentSpec`, or `(observation_spec, action_spec)` with float32
            rewards and discounts.
        size: The number of members.
        seed: Fixes the whole run.
    """
    size = whole_number("from_jax", "size", size, 1, MAX_SIZE)
    seed = seed_or_random(optional_seed("from_jax", seed))
    return EngineBatch(JaxEngine(reset, step, spec, member_seeds(seed, size), "from_jax"), seed)
