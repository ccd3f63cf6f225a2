"""A Gymnasium vector environment as a batch."""

from __future__ import annotations

import copy
import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._arguments import optional_seed
from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.access import used
from envkit.batch.autoreset import DISABLED, NEXT_STEP, SAME_STEP, mode_name
from envkit.batch.base import BatchEnvironment
from envkit.batch.from_engine import EngineBatch
from envkit.batch.vector_infos import last_infos, member_info, without_finals
from envkit.batch.vector_seeds import AleSeeds, MemberSeeds, Seeds
from envkit.bridges.envpool import EnvPoolEngine, is_envpool, with_true_bounds
from envkit.core.pace import Pace, pace_of, shared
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
        if is_envpool(source.unwrapped):
            spec = with_true_bounds(spec)
            warnings.warn(
                "from_gymnasium: beneath a vector wrapper, an EnvPool takes no seed and no reset "
                "of some members. Give the pool itself, and then use batch.wrap.",
                stacklevel=3,
            )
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
        self._is_ale = type(source.unwrapped).__module__.startswith("ale_py.")
        if isinstance(source.unwrapped, vector.AsyncVectorEnv):
            self._owner_pid = os.getpid()
        self._given_seed = optional_seed("from_gymnasium", seed)
        kind = AleSeeds if self._is_ale else MemberSeeds if self._has_members else Seeds
        self._seeds = kind(self._given_seed)
        self._done = np.zeros(self._size, bool)
        self._latest: Any = None
        # The reset options of chosen members, while a view has set some.
        self._options: dict[int, Any] = {}
        # For each member, the vector's info that holds its own.
        self._sources: list[Any] = [{}] * self._size
        self._reset_keys: set[Any] = set()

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
        options, seed = self._options_of(mask), self._seeds.take(mask)
        if mask.all():
            given = {"options": options} if options else {}
            observations, infos = self._source.reset(seed=seed, **given)
            self._latest = self._read(observations)
        else:
            options["reset_mask"] = mask.copy()
            observations, infos = self._source.reset(seed=seed, options=options)
            before, self._latest = self._latest, self._read(observations)
            self._require_unmoved(before, ~mask)
        self._done[mask] = False
        self._reset_keys.update(infos)
        for index in np.flatnonzero(mask):
            self._sources[index] = infos

    def _options_of(self, mask: Mask) -> dict[str, Any]:
        if not self._options:
            return {}
        first, *others = (self._options.get(index) for index in np.flatnonzero(mask).tolist())
        if any(item is not first for item in others):
            raise UnsupportedError(
                "A vector environment takes one set of options for the members that it resets. "
                "Give them the same, or use batch.make."
            )
        return dict(first or {})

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
            return self._read_step(self._after_step(result, np.zeros(lead, bool)), restart)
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
        if restart.all() and not (self._mode == NEXT_STEP and self._done.all()):
            self._reset_rows(restart)
            return TimeStep(np.full(self._size, MID), None, None, self._latest)
        # A vector steps all its members or none. Those that it will not restart by itself take
        # a placeholder action, and are reset afterwards.
        late = restart & ~self._done if self._mode == NEXT_STEP else restart
        if self._mode == DISABLED and self._done.any():
            self._reset_rows(self._done.copy())
        return self._after_step(self._source.step(self._write(actions)), late)

    def _after_step(self, result: Any, late: Mask) -> TimeStep:
        size, rows = self._size, self._field_rows.observations
        observations, reward, terminated, truncated, infos = result
        self._latest, self._sources = self._read(observations), [infos] * size
        terminated = np.asarray(terminated, bool)
        self._done = terminated | np.asarray(truncated, bool)
        if late.any():
            self._reset_rows(late)
        observation = self._latest
        if self._mode == SAME_STEP and self._done.any():
            observation, lasts = rows.read(observation, size), last_infos(infos, self._reset_keys)
            for index in np.flatnonzero(~self._done & ~late):
                self._sources[index] = without_finals(infos)
            for index in np.flatnonzero(self._done):
                final = self._observation_codec.encode(infos["final_obs"][index])
                rows.put(observation, index, rows.read_one(final))
                self._sources[index] = lasts
        return TimeStep(np.where(self._done, LAST, MID), reward, ~terminated, observation)

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return [copy.deepcopy(member_info(self._sources[index], index)) for index in members]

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
        self._seeds = type(self._seeds)(seed)

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        args, kwargs = arguments or ((), {})
        if name == "reseed" and arguments is not None and isinstance(self._seeds, MemberSeeds):
            return self._seeds.give(members, *args, **kwargs)
        if name == "set_options" and arguments is not None and not self._is_ale:
            return [self._set_options(index, *args, **kwargs) for index in members.tolist()]
        if not self._has_members:
            return super()._access(members, name, arguments)
        source, (head, *rest) = self._source.unwrapped, name.split(".")
        if hasattr(source, "envs"):
            heads = [source.envs[index].get_wrapper_attr(head) for index in members]
            found = [functools.reduce(getattr, rest, item) for item in heads]
            return [used(item, arguments) for item in found]
        if rest or (arguments is not None and len(members) < self._size):
            raise UnsupportedError(
                "An AsyncVectorEnv takes no dotted name, and calls all its members or none. "
                "Give a plain name and leave members out, or use batch.make."
            )
        if arguments is None:  # Gymnasium's own `get_attr` calls whatever is callable.
            name, args = "get_wrapper_attr", (name,)
        results = source.call(name, *args, **kwargs)
        return [results[index] for index in members]

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        source = self._source.unwrapped
        if hasattr(source, "envs"):
            for index, value in zip(members, values, strict=True):
                source.envs[index].set_wrapper_attr(name, value)
        elif not self._has_members:
            super()._assign(members, name, values)
        elif members.tolist() == list(range(self._size)):
            source.set_attr(name, list(values))
        else:
            raise UnsupportedError("An AsyncVectorEnv sets all its members or none. Set them all.")

    def _set_options(self, index: int, options: Any) -> Any:
        previous = self._options.pop(index, None)
        self._options.update({} if options is None else {index: options})
        return previous

    def _paced(self, inner: Pace) -> Pace:
        base = self._source.unwrapped
        if getattr(base, "envs", None):
            return shared(map(pace_of, base.envs))
        rate = self._source.metadata.get("render_fps")
        return Pace(rate).limited(getattr(base, "max_episode_steps", None))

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
    if not is_envpool(environment):
        return VectorBatch(environment, seed)
    batch = EngineBatch(EnvPoolEngine(environment, type(environment).__name__), None)
    if seed is not None:
        batch.reseed(seed)
    return batch
