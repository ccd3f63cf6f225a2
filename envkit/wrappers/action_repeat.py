"""Takes each action several times."""

from __future__ import annotations

from typing import Any

import dm_env

from envkit._arguments import whole_number
from envkit._types import TimeStep, ValueTree
from envkit.core.acme import AcmeSubclassing
from envkit.core.episode import EpisodeWrapper
from envkit.core.pace import Pace
from envkit.specs.reading import Reader
from envkit.specs.timesteps import like
from envkit.transforms.sums import RewardSum

_MAX_REPEATS = 1_000_000


class ActionRepeatWrapper(AcmeSubclassing, EpisodeWrapper):
    """Takes each action `num_repeats` times, or until the episode ends.

    The reward is the discounted sum, and the discount the product. Reward bounds widen to suit.

    Specs: the bounds of rewards and discounts widen.

    >>> from envkit.testing import fakes
    >>> env = ActionRepeatWrapper(fakes.CountingEnvironment(), 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(2)]
    [3.0, 7.0]
    """

    _unsaved = {"_sum"}

    def __init__(self, environment: dm_env.Environment, num_repeats: int = 1) -> None:
        super().__init__(environment)
        self._num_repeats = whole_number(self, "num_repeats", num_repeats, 1, _MAX_REPEATS)
        _, actions, rewards, discounts = self._specs
        self._sum = RewardSum(self, rewards, self._num_repeats, discounts)
        self._copy_action = Reader(actions, self, "action", copy=True).read
        if self._num_repeats > 1:
            self._set_specs(rewards=self._sum.spec, discounts=self._sum.discount_spec)

    def _paced(self, inner: Pace) -> Pace:
        return inner.repeated(self._num_repeats)

    def _step_source(self, action: ValueTree) -> TimeStep:
        if self._num_repeats == 1:
            return self._environment.step(action)
        total = self._sum.zero()
        weights: Any = None
        for _ in range(self._num_repeats):
            timestep = self._environment.step(self._copy_action(action, ()))
            self._answered()
            if timestep.first():
                return timestep
            total = self._sum.add(total, timestep.reward, weights)
            weights = self._sum.discounted(weights, timestep.discount)
            if timestep.last():
                break
        reward = self._sum.reward(total)
        discount = self._sum.discount(weights)
        return like(timestep, timestep.step_type, reward, discount, timestep.observation)
