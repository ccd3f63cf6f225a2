"""Shows an agent its last action and reward."""

from __future__ import annotations

from typing import Any, NamedTuple

import dm_env

from envkit._types import TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.specs.bounds import default_value
from envkit.specs.reading import Reader
from envkit.specs.serialization import register_namedtuple

__all__ = ["OAR", "ObservationActionRewardWrapper"]


class OAR(NamedTuple):
    """An observation, with the action that led to it and the reward that came with it."""

    observation: Any
    action: Any
    reward: Any


register_namedtuple(OAR)


class ObservationActionRewardWrapper(EpisodeWrapper):
    """Makes the observation an `OAR`. At FIRST, action and reward are `specs.default_value`."""

    _unsaved = {"_defaults"}

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment)
        observations, actions, rewards, _ = self._specs
        self._copy_action = Reader(actions, self, "action", copy=True).read
        self._copy_reward = Reader(rewards, self, "reward", copy=True).read
        self._defaults = default_value((actions, rewards))
        self._set_specs(observations=OAR(observations, actions, rewards))

    def _step_source(self, action: ValueTree) -> TimeStep:
        self._last_action = self._copy_action(action, ())
        return self._environment.step(self._copy_action(self._last_action, ()))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._with(timestep, self._copy_action(self._defaults[0], ()), self._defaults[1])

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._with(timestep, self._last_action, timestep.reward)

    def _with(self, timestep: TimeStep, action: ValueTree, reward: ValueTree) -> TimeStep:
        reward = self._copy_reward(reward, ())
        return timestep._replace(observation=OAR(timestep.observation, action, reward))
