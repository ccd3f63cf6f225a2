"""A Gymnasium vector environment as a batch."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._arguments import optional_seed, reads_switches
from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.access import used
from envkit.batch.autoreset import DISABLED, NEXT_STEP, SAME_STEP
from envkit.batch.base import BatchEnvironment
from envkit.batch.from_engine import EngineBatch
from envkit.batch.vectors import checks
from envkit.batch.vectors.infos import VectorInfos, before_restart, keys_of, member_info
from envkit.batch.vectors.seeds import AleSeeds, MemberSeeds, Seeds
from envkit.bridges.engines.envpool import EnvPoolEngine, is_envpool
from envkit.core.pace import Pace, pace_of, shared
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper, freeze
from envkit.errors import UnsupportedError, blaming
from envkit.specs.conversions.from_spaces import Codec, codec
from envkit.specs.environment import with_default_rewards
from envkit.specs.timesteps import MID, MID_ARRAY


def _is_array(converter: Codec) -> bool:
    """Whether a batch of the space's values is one array, which needs no conversion."""
    return not converter.encodes and type(converter).decode in (Codec.decode, int)


class VectorBatch(BatchEnvironment):
    """What `from_gymnasium` returns."""

    def __init__(self, source: Any, seed: int | None, skip_episodes: bool) -> None:
        with blaming("from_gymnasium"):
            checks.require_suitable(source)
        self._source: Any = source
        self._mode = checks.accepted_mode(source, skip_episodes)
        self._why_no_partial_reset = checks.why_no_partial_reset(source)
        with blaming(self, "observation"):
            self._observation_codec = codec(source.single_observation_space, "observation")
        with blaming(self, "action"):
            self._action_codec = codec(source.single_action_space, "action")
        spec = with_default_rewards(self._observation_codec.spec, self._action_codec.spec)
        super().__init__(spec, source.num_envs)
        self._has_members, self._is_ale = checks.has_members(source), checks.is_ale(source)
        if self._has_members and not hasattr(source.unwrapped, "envs"):
            self._owner_pid = os.getpid()
        self._given_seed = optional_seed("from_gymnasium", seed)
        kind = AleSeeds if self._is_ale else MemberSeeds if self._has_members else Seeds
        self._seeds = kind(self._given_seed)
        self._done = np.zeros(self._size, bool)
        # The vector's last observations, perhaps in buffers that it will write to again.
        self._latest: Any = None
        # The reset options of chosen members, while a view has set some.
        self._options: dict[int, Any] = {}
        # For each member, the vector's infos that hold its own.
        self._sources: list[VectorInfos] = [{}] * self._size
        self._reset_keys: set[str] = set()

    def _label(self) -> str:
        return type(self._source.unwrapped).__name__

    def _vector(self) -> Any:
        return self._source if _is_array(self._observation_codec) else None

    def _encoded(self, observations: Any) -> ValueTree:
        """The vector's observations in the structure of the spec. Arrays are not copied."""
        if _is_array(self._observation_codec):
            return observations
        from gymnasium.vector.utils import iterate

        rows, encode = self._field_rows.observations, self._observation_codec.encode
        values = iterate(self._source.observation_space, observations)
        return rows.unflatten(rows.stack([encode(value) for value in values]))

    def _observations(self) -> ValueTree:
        """A copy of the latest."""
        return self._field_rows.observations.read(self._latest, self._size)

    def _write(self, actions: ValueTree) -> Any:
        if _is_array(self._action_codec):
            return actions
        from gymnasium.vector.utils import concatenate, create_empty_array

        space, rows = self._source.single_action_space, self._field_rows.actions
        values = map(self._action_codec.decode, rows.split(rows.flatten(actions), self._size))
        empty: Any = create_empty_array(space, self._size)
        return concatenate(space, list(values), empty)

    def _reset(self, members: Indices) -> ValueTree:
        mask = np.zeros(self._size, bool)
        mask[members] = True
        self._reset_rows(mask | (self._latest is None))
        return self._field_rows.observations.take(self._observations(), members)

    def _reset_rows(self, mask: Mask) -> None:
        options, before = self._options_of(mask), None
        if not mask.all():
            self._require_partial_resets()
            options["reset_mask"], before = mask.copy(), self._observations()
        given = {"options": options} if options else {}
        observations, infos = self._source.reset(seed=self._seeds.take(mask), **given)
        self._latest = self._encoded(observations)
        if before is not None and not self._has_members:
            self._require_unmoved(before, ~mask)
        self._done[mask] = False
        self._reset_keys |= keys_of(infos)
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

    def _require_partial_resets(self) -> None:
        if self._why_no_partial_reset is not None:
            raise UnsupportedError(self._why_no_partial_reset)

    def _require_unmoved(self, before: ValueTree, others: Mask) -> None:
        """Only a trial tells whether another library's vector heeds `reset_mask`."""
        flatten = self._field_rows.observations.flatten
        for old, new in zip(flatten(before), flatten(self._observations()), strict=True):
            if not np.array_equal(old[others], new[others], equal_nan=old.dtype.kind == "f"):
                self._ended[:] = True
                raise UnsupportedError(checks.ignores_mask(self._source))

    def _step(self, actions: ValueTree, restart: Mask) -> TimeStep:
        # A vector steps all its members or none. Those that it will not restart by itself take
        # a placeholder action, and are reset afterwards.
        late = restart > self._done if self._mode == NEXT_STEP else restart
        has_late = np.count_nonzero(late) > 0
        if has_late and restart.all():
            self._reset_rows(restart)
            return TimeStep(np.full(self._size, MID), None, None, self._latest)
        if self._mode == DISABLED and self._done.any():
            self._reset_rows(self._done.copy())
        observations, reward, terminated, truncated, infos = self._source.step(self._write(actions))
        self._latest, self._sources = self._encoded(observations), [infos] * self._size
        terminated = np.asarray(terminated, bool)
        self._done = terminated | np.asarray(truncated, bool)
        if has_late:
            reward, terminated = copy.copy(reward), terminated.copy()  # A reset may clear them.
            self._reset_rows(late)
        observation = self._with_finals(infos) if self._mode == SAME_STEP else self._latest
        step_type = MID_ARRAY + self._done  # LAST is MID + 1.
        return TimeStep(step_type, reward, ~terminated, observation)

    def _with_finals(self, infos: VectorInfos) -> ValueTree:
        """The observations, with the last one of each member that has ended and restarted."""
        rows, observations = self._field_rows.observations, self._observations()
        for index in np.flatnonzero(self._done).tolist():
            final = member_info(infos, index, self._size).get("final_obs")
            if final is None:
                raise UnsupportedError(
                    f"{self._label()} is in SameStep mode, but its info has no final_obs for "
                    f"member {index}. Have it put the last observation there, or use batch.make."
                )
            rows.put(observations, index, rows.read_one(self._observation_codec.encode(final)))
        return observations

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = [member_info(self._sources[index], index, self._size) for index in members]
        if self._mode == SAME_STEP:
            infos = [before_restart(info, self._reset_keys) for info in infos]
        return [copy.deepcopy(info) for info in infos]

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
        source = self._source.unwrapped
        is_remote = self._has_members and not hasattr(source, "envs")
        if is_remote and any(source.call("has_wrapper_attr", "frozen")):
            raise UnsupportedError(
                f"{self._label()}: the normalisers in its workers cannot be reached. Put one on "
                "the whole batch with batch.wrap, or use batch.make."
            )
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
        if not all(source.call("has_wrapper_attr", name)):  # An error would end its workers.
            raise AttributeError(f"A member of {self._label()} has no attribute {name!r}.")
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


@reads_switches
def from_gymnasium(
    environment: Any, seed: int | None = None, *, skip_episodes: bool = False
) -> BatchEnvironment:
    """A `gymnasium.vector.VectorEnv` as a batch, whose members restart on the step after LAST.

    A vector can only step all its members at once. So when envkit has to restart one, that member
    takes a step that is discarded, and is then reset through `reset_mask`. In NextStep mode, this
    happens only when a step limit or `restart` ends an episode. In the other modes it happens after
    every episode, so a source that goes through a list of levels would skip every second one.

    - Restarting one member is refused if the vector ignores `reset_mask`, as Gymnasium 1.0's and
      CartPole's native one do. It is also refused under Gymnasium's vector normalisers and
      `RecordEpisodeStatistics`, since a reset disturbs what they keep for the other members.
    - On an `AsyncVectorEnv`, `call` and `get` take no dotted name, and `call` cannot choose
      members.
    - In SameStep mode, a member's info at LAST is its `final_info`, plus what vector wrappers add.
      ALE's has none, so its `lives` and `episode_frame_number` are then already the next game's.
    - ALE's member i gets the seed `seed + i`, modulo 2^31.
    - An EnvPool with no wrapper on it becomes the batch that `make` gives for an `envpool:` task.

    >>> import gymnasium
    >>> from_gymnasium(gymnasium.make_vec("CartPole-v1", 3), seed=0).reset().observation.shape
    (3, 4)

    Args:
        environment: The vector environment, which must declare its autoreset mode.
        seed: Goes to the first reset.
        skip_episodes: Accepts the modes SameStep and Disabled. In those, a member that restarts
            while others go on begins one episode that is never played.

    Raises:
        UnsupportedError: The vector would make no true batch. The message says what to change.
    """
    if not is_envpool(environment):
        return VectorBatch(environment, seed, skip_episodes)
    batch = EngineBatch(EnvPoolEngine(environment, type(environment).__name__), None)
    if seed is not None:
        batch.reseed(seed)
    return batch
