"""An EnvPool as an engine."""

from __future__ import annotations

import copy
import os
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit._seeds import member_seed
from envkit._types import Indices, Mask, SpecTree, TimeStep, ValueTree
from envkit.bridges.engine import Engine
from envkit.core.pace import Pace
from envkit.errors import UnsupportedError, cannot_copy
from envkit.specs.bounds import bounded, bounds
from envkit.specs.environment import with_default_rewards
from envkit.specs.from_spaces import from_space
from envkit.specs.step_types import MID
from envkit.specs.structure import leaves_with_paths, map_leaves

_MID = np.array(MID, np.int8)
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


def _row(values: ValueTree, place: int) -> ValueTree:
    return map_leaves(lambda _, column: copy.copy(column[place]), values)


class EnvPoolEngine(Engine):
    """Takes a pool in Gymnasium mode, since its dm_env mode tells no truncation."""

    def __init__(self, pool: Any, name: str) -> None:
        config = pool.spec.config
        if config.max_num_players > 1 or pool.is_async:
            raise UnsupportedError(
                f"{name}: a batch needs one row for each member at every step, and this pool has "
                "several players or a batch_size. Leave those out, or load the game with "
                "openspiel: or pettingzoo:."
            )
        self.name, self.size, self._pool, self._pid = name, config.num_envs, pool, os.getpid()
        self.spec = with_default_rewards(
            with_true_bounds(from_space(pool.observation_space, "observation")),
            with_true_bounds(from_space(pool.action_space, "action")),
        )
        self._limit = np.array(config.max_episode_steps, np.int32)
        rate = 60 / config.frame_skip if "Atari" in type(pool).__name__ else None
        self.pace = Pace(rate).limited(config.max_episode_steps % _NO_LIMIT)
        self.renders = pool.render_mode == "rgb_array"
        self._seeds, self._due = list(config.env_seed or ()), dict[int, int]()
        self._begin()

    def _begin(self) -> None:
        self._is_used = self._is_busy = False
        # The members that the pool will restart by itself.
        self._done = np.zeros(self.size, bool)
        # The pool's latest infos, oldest first, each with the members of its rows.
        self._infos: list[tuple[Any, Any]] = []
        self._late: Any = None

    def __reduce__(self) -> Any:
        raise cannot_copy(self.name, "EnvPool keeps its state to itself. Load it again.")

    def reseed(self, members: Indices, seeds: Sequence[int]) -> None:
        self._due.update(zip(members.tolist(), seeds, strict=True))

    def _prepare(self, starting: Any) -> None:
        """Makes a new pool if a seed is due, since only that takes one, or a call was cut off."""
        if self._pid != os.getpid():
            raise RuntimeError(f"{self.name}: a fork lacks the pool's threads. Make one here.")
        if not (self._is_busy or self._due):
            return
        members = np.arange(self.size)[starting].tolist()
        if self._is_used and not self._is_busy and len(members) < self.size:
            if self._due.keys().isdisjoint(members):
                return
            raise UnsupportedError(
                f"{self.name} can be reseeded only for all its members at once. Reset them all."
            )
        # The others must not play their first episodes again.
        old = self._seeds or [secrets.randbits(31) for _ in range(self.size)]
        seeds = (self._due.get(i, member_seed(seed % 2**32, 0)) for i, seed in enumerate(old))
        self._seeds, spec = pool_seeds(list(seeds)), self._pool.spec
        pool = type(self._pool)(type(spec)(spec.config._replace(env_seed=self._seeds)))
        vars(pool).update({k: v for k, v in vars(self._pool).items() if k in _DRAWING})
        self._pool, self._due = pool, {}
        self._begin()

    def reset(self, members: Indices) -> ValueTree:
        self._prepare(members)
        self._is_used = self._is_busy = True
        observation, info = self._pool.reset(members.astype(np.int32))
        self._done[members], self._is_busy = False, False
        newer = set(members.tolist())
        self._infos = [x for x in self._infos if not newer.issuperset(x[0])] + [(members, info)]
        return observation

    def send(self, actions: ValueTree, restart: Mask) -> None:
        self._prepare(restart)
        # Nearly always, the pool restarts by itself just the members that are due.
        if restart.tobytes() == self._done.tobytes():
            self._is_busy, self._late = True, None
            self._pool.send(actions)
            return
        late, others = np.flatnonzero(restart), np.flatnonzero(~restart)
        self._late = late, self.reset(late), others
        self._is_busy = True
        if len(others):
            self._pool.send(map_leaves(lambda _, leaf: leaf[others], actions), others)

    def receive(self) -> TimeStep:
        if self._late is None:
            observation, reward, terminated, truncated, info = self._pool.recv()
            self._infos, steps = [(range(self.size), info)], info["elapsed_step"]
        else:
            observation, reward, terminated, truncated, steps = self._joined(*self._late)
        self._done, self._is_busy = terminated | truncated, False
        last = self._done | (steps >= self._limit)  # Some tasks ignore their limit.
        return TimeStep(last.view(np.int8) + _MID, reward, ~terminated, observation)

    def _joined(self, late: Indices, firsts: ValueTree, others: Indices) -> Any:
        """A step of some members and a reset of the rest, as one step of all."""
        whole = map_leaves(lambda _, x: np.zeros((self.size, *x.shape[1:]), x.dtype), firsts)
        result = whole, *(np.zeros(self.size, kind) for kind in (np.float32, bool, bool, np.int32))
        parts = [(whole, late, firsts)]
        if len(others):
            *stepped, info = self._pool.recv()
            self._infos = [self._infos[-1], (others, info)]
            parts.append((result, others, (*stepped, info["elapsed_step"])))
        for target, rows, values in parts:
            pairs = zip(leaves_with_paths(target), leaves_with_paths(values), strict=True)
            for (_, column), (_, part) in pairs:
                column[rows] = part
        return result

    def info(self, member: int) -> dict[str, Any]:
        for members, info in reversed(self._infos):
            if member in members:
                own = {k: v for k, v in info.items() if k not in ("env_id", "players")}
                return _row(own, list(members).index(member))
        return {}

    def render(self, members: Indices) -> list[Any]:
        if not self.renders:
            raise UnsupportedError(f"Make {self.name} with render_mode='rgb_array'.")
        return list(self._pool.render(members))

    def close(self) -> None:
        self._pool.close()
        self._pool = None  # Its threads end only when it is dropped.
