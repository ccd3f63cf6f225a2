"""Shows an agent its last action and reward."""

from __future__ import annotations

import dm_env

from envkit.core.stateful import StageWrapper
from envkit.transforms.recalling import OAR, ActionAndReward

__all__ = ["OAR", "ObservationActionRewardWrapper"]


class ObservationActionRewardWrapper(StageWrapper):
    """Makes the observation an `OAR`. At FIRST, action and reward are `specs.default_value`."""

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment)
        self._use(ActionAndReward(self._specs))
