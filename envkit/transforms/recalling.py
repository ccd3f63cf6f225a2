"""Stateful transforms that show the agent its last action or reward."""

from __future__ import annotations

from typing import Any, NamedTuple

from envkit._types import LeafValue, TimeStep, ValueTree
from envkit.specs.bounds import default_value, with_zero
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.libraries import NUMPY, Library, library_of
from envkit.specs.serialization import register_namedtuple
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Shape, Structure, map_leaves
from envkit.transforms.extension import Extension
from envkit.transforms.stateful import Trusted, with_field


class OAR(NamedTuple):
    """An observation, with the action that led to it and the reward that came with it."""

    observation: Any
    action: Any
    reward: Any


register_namedtuple(OAR)


class ActionAndReward(Trusted):
    """Makes the observation an `OAR`. At FIRST, action and reward are their default values."""

    reads = ("action", "reward")

    def __init__(self, spec: EnvironmentSpec) -> None:
        super().__init__(spec, spec._replace(observations=OAR(*spec[:3])))
        self._actions, self._rewards = Structure(spec.actions), Structure(spec.rewards)
        self._first_reward = self._rewards.flatten(default_value(spec.rewards))

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {"action": self._actions.flatten(default_value(self.spec.actions, batch_shape))}

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        state["action"] = [library_of(leaf).copy(leaf) for leaf in self._actions.flatten(action)]
        return state, action

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        xp, first = library_of(timestep[0]), timestep[0] == FIRST
        pairs = zip(self._first_reward, self._rewards.flatten(timestep[1]), strict=True)
        reward = self._rewards.unflatten([xp.copy(xp.select(first, *pair)) for pair in pairs])
        action = self._actions.unflatten([_own(xp, leaf) for leaf in state["action"]])
        return state, with_field(timestep, 3, OAR(timestep[3], action, reward))


class RewardShown(Trusted):
    """Adds the reward to the observation as `key`; 0 at FIRST."""

    reads = ("reward",)

    def __init__(self, spec: EnvironmentSpec, key: str) -> None:
        rewards = map_leaves(lambda _, leaf: with_zero(leaf), spec.rewards)
        self._extend = Extension("", spec.observations, {key: rewards})
        super().__init__(spec, spec._replace(observations=self._extend.spec))
        self._key, self._rewards = key, Structure(rewards)

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        leaves = map(library_of(timestep[0]).copy, self._rewards.flatten(timestep[1]))
        return state, self._extend.adding(timestep, {self._key: self._rewards.unflatten([*leaves])})


def _own(xp: Library, leaf: LeafValue) -> LeafValue:
    """A copy; in NumPy, a scalar for a single number, as readers give one."""
    return xp.copy(leaf)[()] if xp is NUMPY and not leaf.dtype.hasobject else xp.copy(leaf)
