"""Shows an agent its last action and reward."""

from __future__ import annotations

import dm_env

from envkit._types import TimeStep, ValueTree
from envkit.core.acme import AcmeSubclassing
from envkit.core.layer import Layer
from envkit.transforms.extras import OAR, ActionAndReward

__all__ = ["OAR", "ObservationActionRewardWrapper"]


class ObservationActionRewardWrapper(
    AcmeSubclassing, Layer, hook="_augment_observation", init_is_optional=True
):
    """Makes the observation an `OAR`. At FIRST, action and reward are `specs.default_value`.

    As in Acme, a subclass may use or replace `_augment_observation`.

    Specs: the observation holds the three specs.

    >>> from envkit.testing import fakes
    >>> env = ObservationActionRewardWrapper(fakes.CountingEnvironment())
    >>> _ = env.reset(), env.step(0)
    >>> seen = env.step(1).observation
    >>> int(seen.action), float(seen.reward)
    (1, 2.0)
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment)
        self._use(ActionAndReward)

    def _augment_observation(
        self, action: ValueTree, reward: ValueTree, timestep: TimeStep
    ) -> TimeStep:
        return timestep._replace(observation=OAR(timestep.observation, action, reward))

    def _call_acme_hook(self, timestep: TimeStep) -> TimeStep:
        shown = Layer._on_step(self, timestep)
        observation, action, reward = shown.observation
        return self._augment_observation(action, reward, shown._replace(observation=observation))
