"""Builds ordinary wrappers on a batch's specs alone, as models for its layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dm_env

from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.batch.protocol import BatchProtocol
from envkit.batch.stages import stage_for
from envkit.core.stack import layers
from envkit.errors import UnsupportedError
from envkit.specs.environment import EnvironmentSpec, make_environment_spec


class _SpecsOnly(dm_env.Environment):
    """What a wrapper is built on, so that it works out its specs and checks its arguments."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        self._spec = spec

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


def models_of(
    batch: BatchProtocol, wrapper: Callable[..., Any], args: Any, kwargs: Any
) -> list[Any]:
    """The layers that `wrapper` adds, innermost first."""
    if isinstance(wrapper, type):
        stage_for(wrapper)  # Before it is built, which might open files.
    bottom = _SpecsOnly(make_environment_spec(batch))
    *models, found = layers(wrapper(bottom, *args, **kwargs))
    if found is not bottom:
        raise TypeError(
            f"wrap: {wrapper!r} must return wrappers around the environment that it is given, "
            f"got {type(found).__name__}."
        )
    return models[::-1]
