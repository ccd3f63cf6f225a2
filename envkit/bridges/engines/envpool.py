"""An EnvPool as an engine."""

from __future__ import annotations

import collections
import copy
import os
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit._seeds import member_seed
from envkit._types import Indices, Mask, SpecTree, TimeStep, ValueTree
from envkit.bridges.engines.base import Engine
from envkit.core.pace import Pace
from envkit.errors import UnsupportedError, cannot_copy
from envkit.specs.bounds import bounded, bounds
from envkit.specs.conversions.from_spaces import from_space
from envkit.specs.environment import with_default_rewards
from envkit.specs.rows import Rows
from envkit.specs.structure import map_leaves
from envkit.specs.timesteps import MID_ARRAY

_NO_LIMIT = 2**31 - 1
# What EnvPool's `make` sets on a pool, beside its config.
_DRAWING = ("_render_mode", "_render_width", "_render_height", "_render_camera_id")


def is_envpool(source: object) -> bool:
    return any(kind.__name__ == "GymnasiumEnvPoolMixin" for kind in type(source).__mro__)


def pool_seeds(seeds: Sequence[int]) -> list[int]:
    return [seed % 2**31 for seed in seeds]


def with_true_bounds(spec: SpecTree) -> SpecTree:
    """For no bounds, EnvPool declares the least positive float and the greatest."""

    def mended(_: object, leaf: Any) -> Any:
        if type(leaf) is not BoundedArray or leaf.dtype.kind != "f":
            return leaf
        (low, high), limits = bounds(leaf), np.finfo(leaf.dtype)
        low = np.where((low == limits.tiny) | (low == limits.min), -np.inf, low)
        high = np.where(high == limits.max, np.inf, high)
        return bounded(leaf.shape, leaf.dtype, low, high, leaf.name)

    return map_leaves(mended, spec)


def _row(values: ValueTree, place: Any) -> ValueTree:
    return map_leaves(lambda _, column: copy.copy(column[place]), values)


class EnvPoolEngine(Engine):
    """Takes a pool in Gymnasium mode, since its dm_env mode tells no truncation.

    An asynchronous pool answers only `batch_size` members at a time. So it needs one fewer than
    that of `spares`, its last members, which make up the number when too few are under way.
    """

    def __init__(self, pool: Any, name: str, spares: int = 0) -> None:
        config = pool.spec.config
        if config.max_num_players > 1:
            raise UnsupportedError(
                f"{name}: a batch needs one row for each member, and this pool has several "
                "players. Leave those out, or load the game with openspiel: or pettingzoo:."
            )
        self.overlaps, self._batch_size, self._spares = pool.is_async, config.batch_size, spares
        if self.overlaps and spares < self._batch_size - 1:
            raise UnsupportedError(f"{name}: give batch_size to batch.make, with the task's name.")
        self._minds_lives = getattr(config, "zero_discount_on_life_loss", False)
        self.name, self.size, self._pool, self._pid = (
            name,
            config.num_envs - spares,
            pool,
            os.getpid(),
        )
        self.spec = with_default_rewards(
            with_true_bounds(from_space(pool.observation_space, "observation")),
            with_true_bounds(from_space(pool.action_space, "action")),
        )
        self._observations, self._actions = Rows(self.spec.observations), Rows(self.spec.actions)
        self._everyone = np.arange(self.size)
        # With a limit of 0, each level has its own.
        self._limit = np.array(config.max_episode_steps or _NO_LIMIT, np.int32)
        rate = 60 / config.frame_skip if "Atari" in type(pool).__name__ else None
        self.pace = Pace(rate).limited(config.max_episode_steps % _NO_LIMIT)
        self.renders = pool.render_mode == "rgb_array"
        self._seeds, self._due = list(config.env_seed or ())[: self.size], dict[int, int]()
        self._begin()

    def _begin(self) -> None:
        self._is_used = self._is_torn = False
        # How many rows the pool owes, and those that it has given and nobody has received.
        self._owed, self._arrived = 0, collections.deque[tuple[Indices, TimeStep]]()
        # The members that the pool will restart by itself.
        self._done = np.zeros(self.size, bool)
        # For each member, the pool's info that holds its own, and its row in that.
        self._infos, self._info_rows = np.full(self.size, {}, object), np.zeros(self.size, int)
        self._lives = np.zeros(self.size, int)

    def __reduce__(self) -> Any:
        raise cannot_copy(self.name, "EnvPool keeps its state to itself. Load it again.")

    def reseed(self, members: Indices, seeds: Sequence[int]) -> None:
        self._due.update(zip(members.tolist(), seeds, strict=True))

    def _prepare(self, starting: Indices) -> None:
        """Makes a new pool if a seed is due, since only that takes one, or a call was cut off."""
        if self._pid != os.getpid():
            raise RuntimeError(f"{self.name}: a fork lacks the pool's threads. Make one here.")
        is_torn = self._is_torn or (self._owed and not self.overlaps)
        if not (is_torn or self._due):
            return
        members = starting.tolist()
        if self._is_used and not is_torn and len(members) < self.size:
            if self._due.keys().isdisjoint(members):
                return
            raise UnsupportedError(
                f"{self.name} can be reseeded only for all its members at once. Reset them all."
            )
        # The others must not play their first episodes again.
        old = self._seeds or [secrets.randbits(31) for _ in range(self.size)]
        seeds = (self._due.get(i, member_seed(seed % 2**32, 0)) for i, seed in enumerate(old))
        self._seeds, spec = pool_seeds(list(seeds)), self._pool.spec
        pool = type(self._pool)(
            type(spec)(spec.config._replace(env_seed=self._seeds + [0] * self._spares))
        )
        vars(pool).update({k: v for k, v in vars(self._pool).items() if k in _DRAWING})
        self._pool, self._due = pool, {}
        self._begin()

    def reset(self, members: Indices) -> ValueTree:
        self._prepare(members)
        rows, count = self._observations, len(members)
        self.send(members, self._actions.blank(count), np.ones(count, bool))
        places, observation = np.full(self.size, -1), rows.blank(count)
        places[members] = range(count)
        others = []
        while count:
            arrived, timestep = self.receive()
            is_ours = places[arrived] >= 0
            rows.put(
                observation, places[arrived[is_ours]], rows.take(timestep.observation, is_ours)
            )
            count -= int(np.count_nonzero(is_ours))
            if not is_ours.all():
                others.append((arrived[~is_ours], _row(timestep, ~is_ours)))
        self._arrived.extend(others)
        return observation

    def send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        self._prepare(members[restart] if self._due else members)
        self._is_used, self._owed = True, self._owed + len(members)
        # A member that is done restarts by a step, which after a lost life goes on with the game.
        if np.count_nonzero(late := restart > self._done[self._rows(members)]):
            self._pool._reset(members[late].astype(np.int32))
            if not self.overlaps:
                self._arrived.append(self._pull())
            members, actions = members[~late], self._actions.take(actions, ~late)
        if len(members):
            self._pool.send(actions, members.astype(np.int32))

    def receive(self) -> tuple[Indices, TimeStep]:
        return self._arrived.popleft() if self._arrived else self._pull()

    def _pull(self) -> tuple[Indices, TimeStep]:
        if self.overlaps and (lacking := self._batch_size - self._owed) > 0:
            self._pool._reset(np.arange(self.size, self.size + lacking, dtype=np.int32))
            result = self._pool.recv()
            result = _row(result, result[-1]["env_id"] < self.size)
        else:
            result = self._pool.recv()
        observation, reward, terminated, truncated, info = result
        members = info["env_id"].astype(np.intp)
        rows = self._rows(members)
        self._infos[rows], self._info_rows[rows] = info, self._everyone[: len(members)]
        self._done[rows] = done = terminated | truncated
        if self._minds_lives:  # EnvPool does so only in its dm_env mode.
            terminated = terminated | (info["lives"] < self._lives[members])
            self._lives[members] = info["lives"]
        last = done | (info["elapsed_step"] >= self._limit)  # Some tasks ignore their limit.
        self._owed -= len(members)
        return members, TimeStep(last.view(np.int8) + MID_ARRAY, reward, ~terminated, observation)

    def _rows(self, members: Indices) -> Any:
        return ... if members.tobytes() == self._everyone.tobytes() else members

    def abandon(self) -> None:
        self._is_torn |= self._owed > 0
        self._arrived.clear()

    def info(self, member: int) -> dict[str, Any]:
        own = {k: v for k, v in self._infos[member].items() if k not in ("env_id", "players")}
        return _row(own, self._info_rows[member])

    def render(self, members: Indices) -> list[Any]:
        if not self.renders:
            raise UnsupportedError(f"Make {self.name} with render_mode='rgb_array'.")
        return list(self._pool.render(members))

    def close(self) -> None:
        self._pool.close()
        self._pool = None  # Its threads end only when it is dropped.
