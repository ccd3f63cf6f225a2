"""Transforms that add to the observation: the last action or reward, the time left, or noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import LeafValue, SpecTree, TimeStep, ValueTree
from envkit.errors import SpecError, blaming, name_of_owner
from envkit.specs.bounds import default_value, with_zero
from envkit.specs.conversions.serialization import register_namedtuple
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.namespaces import namespace
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, Shape, Structure, copy_spec, map_leaves, mapping_like
from envkit.specs.timesteps import FIRST, with_observation
from envkit.transforms.selection import require_new_key
from envkit.transforms.stateful import Draws, Exact

_TIMEOUT = "value_estimation_timeout"


class Extension(Constant):
    """Adds the keys of `extra` to an observation. One that is not a dict moves under `under`.

    Its errors name `owner`, if that is not "".
    """

    def __init__(
        self, owner: object, spec: SpecTree, extra: Mapping[str, Any], under: str = "observation"
    ) -> None:
        self._owner = name_of_owner(owner)
        self._under = None if isinstance(spec, Mapping) else under
        self._model = copy_spec(spec) if self._under is None else {under: spec}
        with blaming(owner, "observation"):
            for key in extra:
                require_new_key(self._model, key)
        self.spec = mapping_like(self._model, {**self._model, **extra})
        self._read = Reader(dict(extra), owner, "observation", copy=True, loose=True).read

    def __call__(self, timestep: TimeStep, extra: Mapping[str, Any]) -> TimeStep:
        """For a wrapper with hooks, whose values have not been read."""
        if self._under is None and not isinstance(timestep.observation, Mapping):
            problem = f"expected a mapping, got {type(timestep.observation).__name__}"
            raise SpecError(problem, "Correct the spec.").within(self._owner, "observation")
        return timestep._replace(
            observation=self.added(timestep.observation, self._read(extra, ()))
        )

    def added(self, observation: ValueTree, extra: Mapping[str, Any]) -> ValueTree:
        given = observation if self._under is None else {self._under: observation}
        return mapping_like(self._model, {**given, **extra})


class _AddsKey(Exact):
    changes, looks_back = ("observation",), 0

    def __init__(
        self, spec: EnvironmentSpec, key: str, extra: SpecTree, under: str = "observation"
    ) -> None:
        self._key, self._extension = key, Extension("", spec.observations, {key: extra}, under)
        super().__init__(spec, spec._replace(observations=self._extension.spec))

    def _showing(self, timestep: TimeStep, value: ValueTree) -> TimeStep:
        observation = self._extension.added(timestep.observation, {self._key: value})
        return with_observation(timestep, observation)


def _copied(leaves: Any) -> list[LeafValue]:
    return [namespace(leaf).copy(leaf) for leaf in leaves]


class RewardShown(_AddsKey):
    """Adds the reward to the observation as `key`; 0 at FIRST."""

    def __init__(self, spec: EnvironmentSpec, key: str) -> None:
        super().__init__(spec, key, map_leaves(lambda _, leaf: with_zero(leaf), spec.rewards))
        self._rewards = Structure(spec.rewards)

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        reward = self._rewards.unflatten(_copied(self._rewards.flatten(timestep.reward)))
        return state, self._showing(timestep, reward)


class Timeout(_AddsKey):
    """Adds the share of `limit` that is left to the observation. The state is the steps taken.

    With `count`, the steps are those that it returns, and not this layer's own.
    """

    counts_steps = True

    def __init__(
        self, spec: EnvironmentSpec, limit: float, count: Callable[[], Any] | None
    ) -> None:
        super().__init__(spec, _TIMEOUT, BoundedArray((1,), np.float32, 0, 1, _TIMEOUT), "original")
        self._limit, self._count = limit, count

    def init(self, batch_shape: Shape) -> Any:
        return np.zeros(batch_shape, np.int64)[()]

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        steps = state + (timestep.step_type != FIRST) if self._count is None else self._count()
        xp = namespace(steps)
        left = xp.maximum(1 - xp.astype(steps, np.float64) / self._limit, np.float64(0))
        return steps, self._showing(timestep, xp.astype(left, np.float32)[..., None])


class Dummy(_AddsKey):
    """Adds `size` standard normal numbers to the observation as `key`."""

    def __init__(self, spec: EnvironmentSpec, size: int, key: str) -> None:
        super().__init__(spec, key, Array((size,), np.float64, key))
        self.draws = Draws("normal", size)

    def observe(self, state: Any, timestep: TimeStep, given: Any = None) -> tuple[Any, TimeStep]:
        return state, self._showing(timestep, namespace(given).copy(given))


class OAR(NamedTuple):
    """An `observation`, with the `action` that led to it and the `reward` that came with it."""

    observation: Any
    action: Any
    reward: Any


register_namedtuple(OAR)


class ActionAndReward(Exact):
    """Makes the observation an `OAR`. The state is the last action's leaves.

    At FIRST, action and reward are their default values.
    """

    acts, looks_back = True, 0
    changes = ("observation",)

    def __init__(self, spec: EnvironmentSpec) -> None:
        super().__init__(spec, spec._replace(observations=OAR(*spec[:3])))
        self._actions, self._rewards = Structure(spec.actions), Structure(spec.rewards)
        self._first_reward = _as_read(self._rewards, default_value(spec.rewards))

    def init(self, batch_shape: Shape) -> Any:
        return tuple(_as_read(self._actions, default_value(self.spec.actions, batch_shape)))

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        return tuple(_copied(self._actions.flatten(action))), action

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        first = timestep.step_type == FIRST
        pairs = zip(self._first_reward, self._rewards.flatten(timestep.reward), strict=True)
        reward = self._rewards.unflatten(
            _copied(namespace(x).select(first, f, x) for f, x in pairs)
        )
        shown = OAR(timestep.observation, self._actions.unflatten(_copied(state)), reward)
        return state, with_observation(timestep, shown)


def _as_read(structure: Structure, value: ValueTree) -> list[LeafValue]:
    """The leaves, with a scalar for each single number, as readers give one."""
    return [leaf if leaf.dtype.hasobject else leaf[()] for leaf in structure.flatten(value)]
