"""Deterministic fake environments, and fake parts of an agent, for unit tests.

Every fake validates the actions that it gets, dtypes included, and keeps them in `actions`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import dm_env
import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._arguments import reads_switches, whole_number
from envkit._types import DType, SpecTree, TimeStep, ValueTree
from envkit.errors import blaming
from envkit.specs.bounds import nearest
from envkit.specs.environment import EnvironmentSpec, with_default_rewards
from envkit.specs.reading import Reader
from envkit.specs.sampling import Sampler
from envkit.specs.validation import validate
from envkit.testing.fake_agents import (
    Actor,
    Learner,
    VariableSource,
    transition_iterator,
    transition_iterator_from_spec,
)
from envkit.testing.fake_base import Environment, Fake, FakeOptions, FakeOptionsWithLength
from envkit.testing.replay import ReplayEnvironment
from envkit.transforms.functions import spec_of
from envkit.wrappers.observation_action_reward import ObservationActionRewardWrapper

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Actor",
    "ContinuousEnvironment",
    "CountingEnvironment",
    "DiscreteEnvironment",
    "Environment",
    "Learner",
    "NestedDiscreteEnvironment",
    "RandomEnvironment",
    "ReplayEnvironment",
    "ScriptedEnvironment",
    "VariableSource",
    "fake_atari_wrapped",
    "transition_iterator",
    "transition_iterator_from_spec",
]


def _spec(
    observations: SpecTree,
    actions: SpecTree,
    discounts: SpecTree,
    rewards: SpecTree,
    reward_dtype: DType,
) -> EnvironmentSpec:
    return EnvironmentSpec(
        observations,
        actions,
        Array((), reward_dtype) if rewards is None else rewards,
        BoundedArray((), reward_dtype, 0, 1) if discounts is None else discounts,
    )


class DiscreteEnvironment(Environment):
    """Discrete actions and integer observations. Other keywords go to `Environment`.

    Args:
        num_actions: How many actions there are.
        num_observations: How many values an element of the observation can take.
        action_dtype: The action's dtype.
        obs_dtype: The observation's dtype.
        obs_shape: The observation's shape.
        discount_spec: By default, a scalar from 0 to 1.
        reward_spec: By default, any scalar.
        reward_dtype: The dtype of those two defaults.
    """

    def __init__(
        self,
        num_actions: int = 1,
        num_observations: int = 1,
        action_dtype: DType = np.int32,
        obs_dtype: DType = np.int32,
        obs_shape: Iterable[int] = (),
        discount_spec: SpecTree = None,
        reward_spec: SpecTree = None,
        *,
        reward_dtype: DType = np.float32,
        **kwargs: Unpack[FakeOptionsWithLength],
    ) -> None:
        last = whole_number(self, "num_observations", num_observations) - 1
        observations = BoundedArray(tuple(obs_shape), obs_dtype, 0, last)
        actions = DiscreteArray(num_actions, action_dtype)
        spec = _spec(observations, actions, discount_spec, reward_spec, reward_dtype)
        super().__init__(spec, **kwargs)


class NestedDiscreteEnvironment(Environment):
    """As `DiscreteEnvironment`, with a dict of observations: one for each key given.

    `num_observations` maps each key to its number of values. `num_actions`, `action_dtype`,
    `obs_dtype`, `obs_shape`, `discount_spec`, `reward_spec` and `reward_dtype` are as for that
    class.
    """

    def __init__(
        self,
        num_observations: Mapping[str, int],
        num_actions: int = 1,
        action_dtype: DType = np.int32,
        obs_dtype: DType = np.int32,
        obs_shape: Iterable[int] = (),
        discount_spec: SpecTree = None,
        reward_spec: SpecTree = None,
        *,
        reward_dtype: DType = np.float32,
        **kwargs: Unpack[FakeOptionsWithLength],
    ) -> None:
        shape = tuple(obs_shape)
        observations = {
            key: BoundedArray(shape, obs_dtype, 0, whole_number(self, key, count) - 1)
            for key, count in num_observations.items()
        }
        actions = DiscreteArray(num_actions, action_dtype)
        spec = _spec(observations, actions, discount_spec, reward_spec, reward_dtype)
        super().__init__(spec, **kwargs)


class ContinuousEnvironment(Environment):
    """Float actions and observations. Other keywords go to `Environment`.

    Args:
        action_dim: The action's length. With 0, it is a scalar.
        observation_dim: The same for the observation.
        bounded: Gives actions the bounds -1 and 1.
        dtype: That of actions and observations.
        reward_dtype: That of rewards and discounts.
    """

    @reads_switches
    def __init__(
        self,
        action_dim: int = 1,
        observation_dim: int = 1,
        bounded: bool = False,
        dtype: DType = np.float32,
        reward_dtype: DType = np.float32,
        **kwargs: Unpack[FakeOptionsWithLength],
    ) -> None:
        action_shape, observation_shape = (
            (dim,) if whole_number(self, name, dim, 0) else ()
            for name, dim in (("action_dim", action_dim), ("observation_dim", observation_dim))
        )
        actions = (
            BoundedArray(action_shape, dtype, -1, 1) if bounded else Array(action_shape, dtype)
        )
        spec = _spec(Array(observation_shape, dtype), actions, None, None, reward_dtype)
        super().__init__(spec, **kwargs)


class RandomEnvironment(Environment):
    """Draws valid observations and rewards for any `spec`. The discount is 1.

    An episode has `episode_length` steps, and `seed` fixes the values. Other keywords go to
    `Environment`.
    """

    def __init__(
        self,
        spec: EnvironmentSpec,
        episode_length: int | None = 25,
        *,
        seed: int = 0,
        **kwargs: Unpack[FakeOptions],
    ) -> None:
        super().__init__(spec, episode_length, **kwargs)
        self._observations, self._rewards = Sampler(spec.observations), Sampler(spec.rewards)
        self.reseed(seed)

    def _generate_fake_observation(self) -> ValueTree:
        return self._observations(self._rng)

    def _generate_fake_reward(self) -> ValueTree:
        return self._rewards(self._rng)

    def _generate_fake_discount(self) -> ValueTree:
        return nearest(self._spec.discounts, 1)


class CountingEnvironment(Environment):
    """Observes `{"episode", "step"}`, both counted from 0. The reward is the step's number.

    An episode has `episode_length` steps, and actions must fit `action_spec`. Other keywords go to
    `Environment`.

    >>> env = CountingEnvironment(episode_length=1)
    >>> [tuple(map(int, env.step(0).observation.values())) for _ in range(3)]
    [(0, 0), (0, 1), (1, 0)]
    """

    def __init__(
        self,
        episode_length: int | None = 25,
        *,
        action_spec: SpecTree = None,
        **kwargs: Unpack[FakeOptions],
    ) -> None:
        observations = {key: Array((), np.int64, key) for key in ("episode", "step")}
        actions = DiscreteArray(2, name="action") if action_spec is None else action_spec
        super().__init__(with_default_rewards(observations, actions), episode_length, **kwargs)

    def reseed(self, seed: int | None) -> None:
        """Starts the count of episodes again."""
        self._episode = -1

    def _generate_fake_observation(self) -> ValueTree:
        return {"episode": np.int64(self._episode), "step": np.int64(self._step)}

    def _generate_fake_reward(self) -> ValueTree:
        return np.float64(self._step)

    def _generate_fake_discount(self) -> ValueTree:
        return np.float64(1)


class ScriptedEnvironment(Fake):
    """Plays the timesteps that a test lists, and then plays them again.

    A reset moves on to the next FIRST. Values are cast to their specs, and must fit them.

    >>> import dm_env
    >>> env = ScriptedEnvironment([dm_env.restart(1.0), dm_env.termination(5, 2.0)])
    >>> [float(env.step(0).observation) for _ in range(3)]
    [1.0, 2.0, 1.0]

    Args:
        timesteps: One or more episodes, each from FIRST to LAST.
        spec: By default: observations like the first, two discrete actions, and float64 rewards.
        infos: What `get_info` gives after each timestep.
        remember_actions: Whether to keep `actions`.
    """

    _unsaved = {"_script"}

    @reads_switches
    def __init__(
        self,
        timesteps: Iterable[TimeStep],
        spec: EnvironmentSpec | None = None,
        *,
        infos: Iterable[Mapping[str, Any]] | None = None,
        remember_actions: bool = True,
    ) -> None:
        timesteps = list(timesteps)
        self._check_order(timesteps)
        if spec is None:
            observations = spec_of(timesteps[0].observation)
            spec = with_default_rewards(observations, DiscreteArray(2, name="action"))
        super().__init__(spec, remember_actions)
        entries = (
            [{}] * len(timesteps)
            if infos is None
            else [copy.deepcopy(dict(info)) for info in infos]
        )
        if len(entries) != len(timesteps):
            raise ValueError(
                f"ScriptedEnvironment: {len(entries)} infos for {len(timesteps)} timesteps."
            )
        self._script = list(zip(map(self._read, timesteps), entries, strict=True))
        self._position, self._rewinds = -1, False

    def get_info(self) -> dict[str, Any]:
        return {} if self._position < 0 else copy.deepcopy(self._script[self._position][1])

    def reseed(self, seed: int | None) -> None:
        """Has the next episode be the script's first, whatever `seed` is."""
        self._rewinds = True

    def _build_settings(self) -> dict[str, Any]:
        return {"the script": [timestep.step_type.name for timestep, _ in self._script]}

    @staticmethod
    def _check_order(timesteps: list[TimeStep]) -> None:
        between = True
        for index, timestep in enumerate(timesteps):
            if not isinstance(timestep, TimeStep) or timestep.first() != between:
                expected = "a FIRST" if between else "a MID or LAST"
                raise ValueError(f"ScriptedEnvironment: item {index} must be {expected} TimeStep.")
            between = timestep.last()
        if not timesteps or not between:
            raise ValueError(
                "ScriptedEnvironment: the script must end with LAST. "
                "Add dm_env.termination(...) or dm_env.truncation(...)."
            )

    def _read(self, timestep: TimeStep) -> TimeStep:
        values = {"reward": None, "discount": None}
        for field in ("observation",) if timestep.first() else (*values, "observation"):
            spec = getattr(self._spec, field + "s")
            with blaming(self, field):
                value = Reader(spec, copy=True).read(getattr(timestep, field), ())
                values[field] = validate(spec, value)
        return TimeStep(StepType(timestep.step_type), **values)

    def _first(self) -> TimeStep:
        if self._rewinds:
            self._position, self._rewinds = -1, False
        while not (timestep := self._next(None)).first():
            pass
        return timestep

    def _next(self, action: ValueTree) -> TimeStep:
        self._position = (self._position + 1) % len(self._script)
        return copy.deepcopy(self._script[self._position][0])


@reads_switches
def fake_atari_wrapped(episode_length: int = 10, oar_wrapper: bool = False) -> dm_env.Environment:
    """Has the specs of a preprocessed Atari game: 18 actions, and (84, 84, 4) floats in [0, 1].

    An episode has `episode_length` steps. `oar_wrapper` adds an `ObservationActionRewardWrapper`.
    """
    environment = DiscreteEnvironment(
        18, 2, obs_dtype=np.float32, obs_shape=(84, 84, 4), episode_length=episode_length
    )
    return ObservationActionRewardWrapper(environment) if oar_wrapper else environment
