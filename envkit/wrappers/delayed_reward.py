"""Pays rewards in lump sums."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit._types import TimeStep
from envkit.core.episode import EpisodeWrapper
from envkit.transforms.sums import RewardSum


class DelayedRewardWrapper(EpisodeWrapper):
    """Pays the sum of rewards every `accumulation_period` steps and at LAST, and 0 otherwise.

    With None, it pays at LAST only.
    """

    _unsaved = {"_sum"}

    def __init__(
        self, environment: dm_env.Environment, accumulation_period: int | None = 1
    ) -> None:
        super().__init__(environment)
        self._period = None
        if accumulation_period is not None:
            self._period = whole_number(self, "accumulation_period", accumulation_period)
        self._sum = RewardSum(self, self._specs.rewards, self._period, empty=True)
        if self._period != 1:
            self._set_specs(rewards=self._sum.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._total, self._waited = self._sum.zero(), 0
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._period == 1:
            return timestep
        self._total = self._sum.add(self._total, timestep.reward)
        self._waited += 1
        paid = self._sum.zero()
        if self._waited == self._period or timestep.last():
            paid, self._total, self._waited = self._total, paid, 0
        return timestep._replace(reward=self._sum.reward(paid))
