"""An engine, which steps all its members in one call, as a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from envkit._arguments import optional_seed, whole_number
from envkit._seeds import member_seeds, seed_or_random
from envkit._types import Indices, Mask, SpecTree, TimeStep, ValueTree
from envkit.batch.base import MAX_SIZE, BatchEnvironment
from envkit.batch.roster import Shelf
from envkit.bridges.engines.base import Engine
from envkit.bridges.engines.jax_functions import JaxEngine
from envkit.core.pace import Pace
from envkit.specs.environment import EnvironmentSpec


class EngineBatch(BatchEnvironment):
    """What `from_jax` returns, and `make` for EnvPool, gymnax, jumanji and Playground."""

    _gives_copies = True

    def __init__(self, engine: Engine, seed: int | None) -> None:
        self._engine, self._given_seed = engine, seed
        super().__init__(engine.spec, engine.size)
        self._answers = Shelf(self._roster)
        # How many members the engine is stepping, and for each member, how far it has come.
        self._stepping = 0
        self._restart, self._is_kept, self._is_ready = np.zeros((3, engine.size), bool)

    def _label(self) -> str:
        return self._engine.name

    def _build_settings(self) -> dict[str, Any]:
        return self._engine.settings

    def _paced(self, inner: Pace) -> Pace:
        return self._engine.pace

    def _holds(self) -> bool:
        return True

    def _reset(self, members: Indices) -> ValueTree:
        self._make_way()
        return self._engine.reset(members)

    def _send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        self._restart[self._roster.rows(members)] = restart
        if self._engine.overlaps or members is self._roster.everyone:
            self._engine.send(members, actions, restart)
            self._stepping += len(members)
        else:  # One call later on steps all that are wanted then.
            super()._send(members, actions, restart)
            self._is_kept[members] = True

    def _ready(self, count: int) -> Indices:
        if not self._engine.overlaps:
            return super()._ready(count)
        under_way = self._roster.under_way
        while len(ready := under_way[self._is_ready[under_way]]) < count:
            self._pull()
        return ready[:count]

    def _receive(self, members: Indices) -> TimeStep:
        rows = self._roster.rows(members)
        if np.count_nonzero(self._is_kept[rows]):
            self._make_way()
            kept = members[self._is_kept[rows]]
            restart, *leaves = self._sent.take(kept)
            self._engine.send(kept, self._field_rows.actions.unflatten(leaves), restart)
            self._stepping, self._is_kept[kept] = len(kept), False
        while np.count_nonzero(self._is_ready[rows]) < len(members):
            self._pull()
        self._is_ready[rows] = False
        return self._field_rows.timestep(self._answers.take(members))

    def _make_way(self) -> None:
        while self._stepping and not self._engine.overlaps:
            self._pull()

    def _pull(self) -> None:
        members, timestep = self._engine.receive()
        members = self._roster.named(members)
        rows = self._roster.rows(members)
        timestep = self._read_step(timestep, self._restart[rows])
        self._answers.put(members, self._field_rows.columns(timestep))
        self._stepping, self._is_ready[rows] = self._stepping - len(members), True

    def _abandon(self) -> None:
        super()._abandon()
        self._engine.abandon()
        self._stepping = 0
        self._is_kept[:] = self._is_ready[:] = False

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
    carries the true last observation. Timesteps come out as NumPy arrays. Where the spec is a
    dict, the observation may be a namedtuple or a dataclass.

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
