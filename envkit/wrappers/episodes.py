"""Wrappers that change when episodes start and end, and how long a step is."""

from __future__ import annotations

import math
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType, TimeStep

from envkit._arguments import optional_seed, real_number, whole_number
from envkit.specs.reading import Reader
from envkit.specs.validation import validate
from envkit.wrappers.base import EpisodeWrapper
from envkit.wrappers.sums import RewardSum

_MAX_REPEATS = 1_000_000
_MAX_RESTARTS = 100


class StepCounter:
    """Counts an episode's steps against a limit, for one environment or a batch."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.steps: Any = 0

    def step(self, first: Any) -> Any:
        """Takes whether the timestep is FIRST, and returns whether it reaches the limit."""
        self.steps = (self.steps + 1) * (1 - first)
        return self.steps >= self.limit


class StepLimitWrapper(EpisodeWrapper):
    """Truncates an episode once it has taken `step_limit` steps, keeping reward and discount.

    The limit may be fractional, as `time_limit / action_repeat` is. None is no limit.
    """

    _keeps_values = True

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        limit = math.inf
        if step_limit is not None:
            limit = real_number(self, "step_limit", step_limit, finite=False)
        if limit <= 0:
            raise ValueError(
                f"{type(self).__name__}: step_limit must be above 0, or None, got {step_limit!r}."
            )
        self._counter = StepCounter(limit)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._counter.step(True)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._counter.step(False):
            return TimeStep(StepType.LAST, *timestep[1:])
        return timestep


class ActionRepeatWrapper(EpisodeWrapper):
    """Takes each action `num_repeats` times, or until the episode ends.

    The reward is the discounted sum, and the discount the product. Reward bounds widen to suit.
    """

    _constants = EpisodeWrapper._constants | {"_sum", "_copy_action"}

    def __init__(self, environment: dm_env.Environment, num_repeats: int = 1) -> None:
        super().__init__(environment)
        self._num_repeats = whole_number(self, "num_repeats", num_repeats, 1, _MAX_REPEATS)
        _, actions, rewards, discounts = self._specs
        self._sum = self._named("reward", RewardSum, rewards, self._num_repeats, discounts)
        self._copy_action = self._named("action", Reader, actions, "read_action", copy=True).read
        if self._num_repeats > 1:
            self._set_specs(rewards=self._sum.spec, discounts=self._sum.discount_spec)

    def _step_source(self, action: Any) -> TimeStep:
        if self._num_repeats == 1:
            return self._environment.step(action)
        total, weights = self._sum.zero(), None
        for _ in range(self._num_repeats):
            timestep = self._environment.step(self._named("action", self._copy_action, action, ()))
            if timestep.first():
                return timestep
            total = self._named("reward", self._sum.add, total, timestep.reward, weights)
            weights = self._named("discount", self._sum.discounted, weights, timestep.discount)
            if timestep.last():
                break
        reward = self._named("reward", self._sum.reward, total)
        discount = self._named("discount", self._sum.discount, weights)
        return TimeStep(timestep.step_type, reward, discount, timestep.observation)


class NoopStartsWrapper(EpisodeWrapper):
    """Begins each episode with 0 to `noop_max` steps of `noop_action`.

    Their rewards are dropped. If the episode ends among them, it starts again, with a new count.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        noop_action: Any = 0,
        noop_max: int = 30,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        self._noop_max = whole_number(self, "noop_max", noop_max, 0, _MAX_REPEATS)
        self._copy_action = self._named("action", Reader, self._specs.actions, copy=True).read
        self._noop = self._named("action", self._copy_action, noop_action, ())
        self._named("action", validate, self._specs.actions, self._noop)
        self._random = np.random.RandomState(optional_seed(self, seed))

    def _on_reseed(self, seed: int) -> None:
        self._random = np.random.RandomState(seed)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        for _ in range(_MAX_RESTARTS):
            for _ in range(self._random.randint(self._noop_max + 1)):
                timestep = self._environment.step(self._copy_action(self._noop, ()))
                if timestep.last():
                    break
            if not timestep.last():
                return dm_env.restart(timestep.observation)
            timestep = self._environment.reset()
        # Episodes this short have no room for no-ops.
        return timestep
