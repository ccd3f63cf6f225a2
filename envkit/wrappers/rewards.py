"""Wrappers that change rewards."""

from __future__ import annotations

from typing import Any

import dm_env
import numpy as np
from dm_env import TimeStep
from dm_env.specs import Array, BoundedArray

from envkit import transforms
from envkit._arguments import real_number, suggestion, whole_number
from envkit.errors import SpecError
from envkit.specs.bounds import is_numeric
from envkit.specs.reading import LeafReader
from envkit.wrappers.base import EpisodeWrapper
from envkit.wrappers.sums import RewardSum
from envkit.wrappers.transforming import TransformWrapper


class ScaleRewardWrapper(TransformWrapper):
    """Multiplies rewards, and their bounds, by `scale`."""

    def __init__(self, environment: dm_env.Environment, scale: float) -> None:
        super().__init__(environment, reward=lambda spec: transforms.Scale(spec, scale))


class ClipRewardWrapper(TransformWrapper):
    """Clips rewards to [minimum, maximum]."""

    def __init__(
        self, environment: dm_env.Environment, minimum: float = -1.0, maximum: float = 1.0
    ) -> None:
        super().__init__(environment, reward=lambda spec: transforms.Clip(spec, minimum, maximum))


class SignRewardWrapper(TransformWrapper):
    """Keeps only the sign of rewards: -1, 0 or 1."""

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, reward=transforms.Sign)


class DelayedRewardWrapper(EpisodeWrapper):
    """Pays the sum of rewards every `accumulation_period` steps and at LAST, and 0 otherwise.

    With None, it pays at LAST only.
    """

    _constants = EpisodeWrapper._constants | {"_sum"}

    def __init__(
        self, environment: dm_env.Environment, accumulation_period: int | None = 1
    ) -> None:
        super().__init__(environment)
        self._period = None
        if accumulation_period is not None:
            self._period = whole_number(self, "accumulation_period", accumulation_period)
        self._sum = self._named("reward", RewardSum, self._specs.rewards, self._period, empty=True)
        if self._period != 1:
            self._set_specs(rewards=self._sum.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._total, self._waited = self._sum.zero(), 0
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._period == 1:
            return timestep
        self._total = self._named("reward", self._sum.add, self._total, timestep.reward)
        self._waited += 1
        paid = self._sum.zero()
        if self._waited == self._period or timestep.last():
            paid, self._total, self._waited = self._total, paid, 0
        return timestep._replace(reward=self._named("reward", self._sum.reward, paid))


def require_scalar_reward(wrapper: EpisodeWrapper) -> Any:
    """The wrapper's inner reward spec, which must be one number."""
    spec = wrapper.environment.reward_spec()
    if not isinstance(spec, Array) or spec.shape or not is_numeric(spec):
        error = SpecError(f"expected one number, got {spec!r}", "Sum it with MapRewardWrapper.")
        raise error.within(wrapper, "reward")
    return spec


def info_entry(environment: Any, key: str) -> Any:
    """The entry `key` of the last step's info."""
    info = environment.get_info()
    if key not in info:
        fix = suggestion(key, info) if info else "The environment gives no info."
        raise SpecError(f"the step's info has no key {key!r}", fix)
    return info[key]


class SparseRewardWrapper(EpisodeWrapper):
    """Pays 1 on each step whose info entry `key` is true, and 0 on the others."""

    def __init__(self, environment: dm_env.Environment, key: str = "success") -> None:
        super().__init__(environment)
        self._key = key
        inner = require_scalar_reward(self)
        self._flag = LeafReader(Array((), np.float64), (f"info[{key!r}]",))
        self._set_specs(rewards=BoundedArray((), inner.dtype, 0, 1, inner.name))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        achieved = self._flag.read_reward(info_entry(self, self._key)) != 0
        return timestep._replace(reward=self._specs.rewards.dtype.type(achieved))


class ThresholdRewardWrapper(EpisodeWrapper):
    """Pays 1 the first time in an episode that the reward reaches `threshold`, and 0 otherwise."""

    def __init__(self, environment: dm_env.Environment, threshold: float) -> None:
        super().__init__(environment)
        self._threshold = real_number(self, "threshold", threshold)
        inner = require_scalar_reward(self)
        self._reader = LeafReader(inner)
        self._set_specs(rewards=BoundedArray((), inner.dtype, 0, 1, inner.name))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._paid = False
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        reward = self._named("reward", self._reader.read, timestep.reward)
        # A float32 reward of 0.7 has reached the threshold 0.7, though it is a little below.
        threshold = reward.dtype.type(self._threshold) if reward.dtype.kind == "f" else None
        reached = reward >= (self._threshold if threshold is None else threshold)
        pays = bool(reached) and not self._paid
        self._paid |= pays
        return timestep._replace(reward=self._specs.rewards.dtype.type(pays))
