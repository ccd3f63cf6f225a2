"""What a wrapper is built on when only its logic is wanted."""

from __future__ import annotations

from typing import Any

import dm_env

from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.record import Record
from envkit.errors import UnsupportedError
from envkit.specs.environment import EnvironmentSpec


class SpecsOnly(dm_env.Environment):
    """Has specs, so that a wrapper works out its own and checks its arguments, and never steps.

    `streams` is the number of generators in the environments that it stands for.
    """

    def __init__(self, spec: EnvironmentSpec, streams: int = 0) -> None:
        self._spec, self._layer_record = spec, Record((), {})
        self._layer_record.streams = streams

    def observation_spec(self) -> SpecTree:
        return self._spec.observations

    def action_spec(self) -> SpecTree:
        return self._spec.actions

    def reward_spec(self) -> SpecTree:
        return self._spec.rewards

    def discount_spec(self) -> SpecTree:
        return self._spec.discounts

    def reset(self) -> TimeStep:
        raise UnsupportedError("A wrapper of a batch cannot step by itself. Put it on the members.")

    def step(self, action: ValueTree) -> TimeStep:
        return self.reset()

    def get_info(self) -> dict[str, Any]:
        raise UnsupportedError(
            "A wrapper of a batch has no one member's info. Put it on the members."
        )
