"""Pays rewards in lump sums."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit.core.acme import AcmeSubclassing, Setting
from envkit.core.layer import Layer
from envkit.transforms.rewards import LumpSum

_REFUSALS = {
    "_zero_reward": "Sums start from 0 in the structure of the reward spec. To pay anything "
    "else, override _on_step(timestep)."
}


class DelayedRewardWrapper(AcmeSubclassing, Layer, refusals=_REFUSALS):
    """Pays the sum of rewards every `accumulation_period` steps and at LAST, and 0 otherwise.

    With None, it pays at LAST only.

    As in Acme, a subclass may use or replace `_accumulation_period`.

    Specs: the reward's bounds hold the sum, and 0. Integers become int64.

    >>> from envkit.testing import fakes
    >>> env = DelayedRewardWrapper(fakes.CountingEnvironment(), 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(4)]
    [0.0, 3.0, 0.0, 7.0]
    """

    _accumulation_period = Setting("accumulation_period")
    _unsaved = {"_accumulation_period"}

    def __init__(
        self, environment: dm_env.Environment, accumulation_period: int | None = 1
    ) -> None:
        super().__init__(environment)
        self._accumulation_period = accumulation_period
        self._rebuild_transform()

    def _rebuild_transform(self) -> None:
        period = self._accumulation_period
        if period is not None:
            period = whole_number(self, "accumulation_period", period)
        self._use(LumpSum, period)
