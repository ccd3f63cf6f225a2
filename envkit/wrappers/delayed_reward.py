"""Pays rewards in lump sums."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit.core.acme import AcmeStageWrapper
from envkit.errors import blaming
from envkit.transforms.delays import LumpSum


class DelayedRewardWrapper(AcmeStageWrapper):
    """Pays the sum of rewards every `accumulation_period` steps and at LAST, and 0 otherwise.

    With None, it pays at LAST only.

    Specs: the reward's bounds hold the sum, and 0. Integers become int64.

    >>> from envkit.testing import fakes
    >>> env = DelayedRewardWrapper(fakes.CountingEnvironment(), 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(4)]
    [0.0, 3.0, 0.0, 7.0]
    """

    _acme_refusals = {
        "_zero_reward": "Sums start from 0 in the structure of the reward spec. To pay anything "
        "else, override _on_step(timestep)."
    }

    def __init__(
        self, environment: dm_env.Environment, accumulation_period: int | None = 1
    ) -> None:
        super().__init__(environment)
        period = accumulation_period
        if period is not None:
            period = whole_number(self, "accumulation_period", period)
        with blaming(self, "reward"):
            self._use(LumpSum(self._specs, period))
