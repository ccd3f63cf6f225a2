"""A Gymnasium vector environment as a batch."""

from __future__ import annotations

import copy
import functools
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._arguments import optional_seed, whole_number
from envkit._seeds import member_seed
from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.autoreset import DISABLED, NEXT_STEP, SAME_STEP, mode_name
from envkit.batch.base import BatchEnvironment
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper, freeze
from envkit.errors import UnsupportedError, blaming
from envkit.specs.environment import with_default_rewards
from envkit.specs.from_spaces import Codec, codec
from envkit.specs.step_types import FIRST, LAST, MID

_MID = np.array(MID, np.int8)


def _is_array(converter: Codec) -> bool:
    """Whether a batch of the space's values is one array, which needs no conversion."""
    return not converter.encodes and type(converter).decode in (Codec.decode, int)


def _is_one_array(converter: Codec) -> bool:
    return _is_array(converter) and isinstance(converter.spec, Array)


def _member_info(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """One member's share of a dict of arrays, in which `_key` says who has `key`."""
    found = {}
    for key, value in infos.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in infos
        if is_mask or (f"_{key}" in infos and not infos[f"_{key}"][index]):
            continue
        if isinstance(value, Mapping):
            found[key] = _member_info(value, index)
        else:
            found[key] = value[index] if isinstance(value, list) or np.ndim(value) else value
    return found


class VectorBatch(BatchEnvironment):
    """What `from_gymnasium` returns."""

    def __init__(self, source: Any, seed: int | None) -> None:
        from gymnasium import vector

        if not isinstance(source, vector.VectorEnv):
            raise TypeError(
                f"from_gymnasium: expected a gymnasium.vector.VectorEnv, got "
                f"{type(source).__name__}. For single environments, use batch.make."
            )
        self._source: Any = source
        with blaming(self, "observation"):
            self._observation_codec = codec(source.single_observation_space, "observation")
        with blaming(self, "action"):
            self._action_codec = codec(source.single_action_space, "action")
        spec = with_default_rewards(self._observation_codec.spec, self._action_codec.spec)
        super().__init__(spec, source.num_envs)
        # The attribute first: vector environments may share one `metadata` dict.
        declared = source.metadata.get("autoreset_mode", NEXT_STEP)
        mode = getattr(source.unwrapped, "autoreset_mode", declared)
        self._mode = mode_name("from_gymnasium", mode if hasattr(mode, "value") else declared)
        is_theirs = type(source.unwrapped).__module__.startswith("gymnasium.")
        if not (is_theirs or "autoreset_mode" in source.metadata or hasattr(mode, "value")):
            warnings.warn(
                f"from_gymnasium: {type(source.unwrapped).__name__} declares no autoreset mode, so "
                "it is taken to restart on the step after an episode's end. If it restarts on the "
                "same step, last observations are wrong. Set its metadata['autoreset_mode'].",
                stacklevel=3,
            )
        self._is_plain = self._mode == NEXT_STEP and all(
            map(_is_one_array, (self._observation_codec, self._action_codec))
        )
        self._has_members = isinstance(
            source.unwrapped, (vector.SyncVectorEnv, vector.AsyncVectorEnv)
        )
        if isinstance(source.unwrapped, vector.AsyncVectorEnv):
            self._owner_pid = os.getpid()
        self._seed = self._given_seed = optional_seed("from_gymnasium", seed)
        # Seeds of chosen members, each kept until that member's next reset.
        self._own_seeds: dict[int, int] = {}
        self._done = np.zeros(self._size, bool)
        self._latest: Any = None
        # A step's result that turned out to need the general way of reading it.
        self._unread: Any = None
        # For each member, the vector's info that holds its own.
        self._sources: list[Any] = [{}] * self._size

    def _label(self) -> str:
        return type(self._source.unwrapped).__name__

    def _vector(self) -> Any:
        return self._source if _is_array(self._observation_codec) else None

    def _read(self, observations: Any) -> ValueTree:
        from gymnasium.vector.utils import iterate

        rows, encode = self._field_rows.observations, self._observation_codec.encode
        if _is_array(self._observation_codec):
            return rows.read(observations, self._size)
        values = iterate(self._source.observation_space, observations)
        return rows.unflatten(rows.stack([encode(value) for value in values]))

    def _write(self, actions: ValueTree) -> Any:
        from gymnasium.vector.utils import concatenate, create_empty_array

        if _is_array(self._action_codec):
            return actions
        space, rows = self._source.single_action_space, self._field_rows.actions
        values = map(self._action_codec.decode, rows.split(rows.flatten(actions), self._size))
        empty: Any = create_empty_array(space, self._size)
        return concatenate(space, list(values), empty)

    def _reset(self, members: Indices) -> ValueTree:
        mask = np.zeros(self._size, bool)
        mask[members] = True
        self._reset_rows(mask | (self._latest is None))
        return self._field_rows.observations.take(self._latest, members)

    def _reset_rows(self, mask: Mask) -> None:
        seed = self._take_seed(mask)
        if mask.all():
            observations, infos = self._source.reset(seed=seed)
            self._latest = self._read(observations)
        else:
            observations, infos = self._source.reset(seed=seed, options={"reset_mask": mask.copy()})
            before, self._latest = self._latest, self._read(observations)
            self._require_unmoved(before, ~mask)
        self._done[mask] = False
        for index in np.flatnonzero(mask):
            self._sources[index] = infos

    def _take_seed(self, mask: Mask) -> Any:
        """What the source's reset of these members is given. Each seed is used once."""
        if not self._has_members:
            if not mask.all():
                return None
            seed, self._seed = self._seed, None
            return seed
        if self._seed is not None:
            derived = {index: member_seed(self._seed, index) for index in range(self._size)}
            self._seed, self._own_seeds = None, derived | self._own_seeds
        return [self._own_seeds.pop(i, None) if mask[i] else None for i in range(self._size)]

    def _require_unmoved(self, before: Any, others: Any) -> None:
        flatten = self._field_rows.observations.flatten
        for old, new in zip(flatten(before), flatten(self._latest), strict=True):
            if not np.array_equal(old[others], new[others], equal_nan=old.dtype.kind == "f"):
                self._ended[:] = True
                raise UnsupportedError(
                    f"{type(self._source.unwrapped).__name__} ignores reset_mask, so it cannot "
                    "restart chosen members. Leave restarts to it, in NextStep mode, or use "
                    "batch.make."
                )

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        # Nearly always, the source restarts by itself just the members that are due.
        if not self._is_plain or restart.tobytes() != self._done.tobytes():
            return super()._receive(actions, restart)
        observations, reward, terminated, truncated, infos = result = self._source.step(actions)
        lead, rows = (self._size,), self._field_rows
        if not (
            type(reward) is type(terminated) is type(truncated) is np.ndarray
            and reward.shape == terminated.shape == truncated.shape == lead
            and terminated.dtype.kind == truncated.dtype.kind == "b"
            and reward.dtype.kind == "f"
        ):
            self._unread = result
            return super()._receive(actions, restart)
        self._latest, self._sources = (
            rows.observations.reader.read(observations, lead),
            [infos] * self._size,
        )
        self._done = np.logical_or(terminated, truncated)
        step_type = self._done.view(np.int8) + _MID
        reward = rows.rewards.reader.read(reward, lead)
        discount = np.logical_not(terminated).astype(np.float64)
        step_type[restart], reward[restart], discount[restart] = FIRST, 0, 1
        return TimeStep(step_type, reward, discount, self._latest.copy())

    def _step(self, actions: ValueTree, restart: Mask) -> TimeStep:
        size, rows = self._size, self._field_rows.observations
        if restart.all() and not (self._mode == NEXT_STEP and self._done.all()):
            self._reset_rows(restart)
            return TimeStep(np.full(size, MID), None, None, self._latest)
        # A vector steps all its members or none. Those that it will not restart by itself take
        # a placeholder action, and are reset afterwards.
        late = restart & ~self._done if self._mode == NEXT_STEP else restart
        if self._mode == DISABLED and self._done.any():
            self._reset_rows(self._done.copy())
        result, self._unread = self._unread or self._source.step(self._write(actions)), None
        observations, reward, terminated, truncated, infos = result
        self._latest, self._sources = self._read(observations), [infos] * size
        terminated = np.asarray(terminated, bool)
        self._done = terminated | np.asarray(truncated, bool)
        if late.any():
            self._reset_rows(late)
        observation = self._latest
        if self._mode == SAME_STEP and self._done.any():
            observation = rows.read(observation, size)
            for index in np.flatnonzero(self._done):
                final = self._observation_codec.encode(infos["final_obs"][index])
                rows.put(observation, index, rows.read_one(final))
                self._sources[index] = infos.get("final_info", {})
        return TimeStep(np.where(self._done, LAST, MID), reward, ~terminated, observation)

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return [copy.deepcopy(_member_info(self._sources[index], index)) for index in members]

    def _hidden(self) -> list[Any]:
        from envkit.batch.to_vector import VectorAdapter

        base = self._source.unwrapped
        if isinstance(base, VectorAdapter):
            return [base.batch]
        stacks = (walk(member) for member in getattr(base, "envs", ()))
        found = (next((x for x in s if isinstance(x, EnvironmentWrapper)), None) for s in stacks)
        return [stack for stack in found if stack is not None]

    def _freeze(self, frozen: bool) -> bool:
        found = sum(freeze(stack, frozen) for stack in self._hidden()) > 0
        if found:
            vars(self)["frozen"] = bool(frozen)
        return found

    def _reseed(self, seed: int) -> None:
        self._seed, self._own_seeds = seed, {}

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        if not self._has_members:
            return super()._access(members, name, arguments)
        args, kwargs = arguments or ((), {})
        if name == "reseed" and arguments is not None:
            return self._reseed_members(members, *args, **kwargs)
        source, (head, *rest) = self._source.unwrapped, name.split(".")
        if hasattr(source, "envs"):
            heads = [source.envs[index].get_wrapper_attr(head) for index in members]
            found = [functools.reduce(getattr, rest, item) for item in heads]
            return found if arguments is None else [item(*args, **kwargs) for item in found]
        if rest or (arguments is not None and len(members) < self._size):
            raise UnsupportedError(
                "An AsyncVectorEnv takes no dotted name, and calls all its members or none. "
                "Give a plain name and leave members out, or use batch.make."
            )
        if arguments is None:  # Gymnasium's own `get_attr` calls whatever is callable.
            name, args = "get_wrapper_attr", (name,)
        results = source.call(name, *args, **kwargs)
        return [results[index] for index in members]

    def _reseed_members(self, members: Indices, seed: int) -> list[None]:
        seed = whole_number("reseed", "seed", seed, 0, 2**32 - 1)
        self._own_seeds.update(dict.fromkeys(members.tolist(), seed))
        return [None] * len(members)

    def _can_render(self) -> bool:
        return bool(self._source.render_mode == "rgb_array")

    def _render(self, members: Indices) -> list[Any]:
        if not self._can_render():
            raise UnsupportedError("Make the vector environment with render_mode='rgb_array'.")
        frames = self._source.render()
        return [frames[index] for index in members]

    def _get_state(self) -> Any:
        raise UnsupportedError("A Gymnasium vector environment cannot be saved. Use batch.make.")

    def _close(self) -> None:
        self._source.close()


def from_gymnasium(environment: Any, seed: int | None = None) -> BatchEnvironment:
    """A `gymnasium.vector.VectorEnv`, in any autoreset mode, as a batch.

    Members restart on the step after LAST, as in every batch. `seed` goes to the first reset.

    >>> import gymnasium
    >>> from_gymnasium(gymnasium.make_vec("CartPole-v1", 3), seed=0).reset().observation.shape
    (3, 4)
    """
    return VectorBatch(environment, seed)
