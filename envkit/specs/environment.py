"""The four specs of an environment, as one value."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import dm_env

from envkit._types import SpecTree

# The singular names that errors and wrappers use, in the order of `EnvironmentSpec`.
FIELDS = ("observation", "action", "reward", "discount")
_REWARD = dm_env.specs.Array((), float, "reward")
_DISCOUNT = dm_env.specs.BoundedArray((), float, 0.0, 1.0, "discount")


class EnvironmentSpec(NamedTuple):
    """The spec trees of an environment's `observations`, `actions`, `rewards` and `discounts`."""

    observations: SpecTree
    actions: SpecTree
    rewards: SpecTree
    discounts: SpecTree


class _HasSpecs(Protocol):
    """An environment or a batch."""

    def observation_spec(self) -> SpecTree: ...
    def action_spec(self) -> SpecTree: ...
    def reward_spec(self) -> SpecTree: ...
    def discount_spec(self) -> SpecTree: ...


def make_environment_spec(environment: _HasSpecs) -> EnvironmentSpec:
    """Reads the four specs of `environment`, without resetting or stepping it."""
    return EnvironmentSpec(
        observations=environment.observation_spec(),
        actions=environment.action_spec(),
        rewards=environment.reward_spec(),
        discounts=environment.discount_spec(),
    )


def with_default_rewards(observations: SpecTree, actions: SpecTree) -> EnvironmentSpec:
    """Completes two specs with dm_env's default reward and discount specs."""
    return EnvironmentSpec(observations, actions, _REWARD, _DISCOUNT)
