"""Truncates long episodes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import dm_env
import numpy as np

from envkit._arguments import real_number
from envkit.core.acme import AcmeStageWrapper
from envkit.core.episode import KeepsValues
from envkit.core.pace import Pace
from envkit.core.stateful import transform_of
from envkit.core.walking import walk
from envkit.transforms.timing import StepLimit


class StepLimitWrapper(KeepsValues, AcmeStageWrapper):
    """Truncates an episode once it has taken `step_limit` steps, keeping reward and discount.

    The limit may be fractional, as `time_limit / action_repeat` is. None is no limit.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = StepLimitWrapper(fakes.CountingEnvironment(), 2)
    >>> [env.step(0).step_type.name for _ in range(4)]
    ['FIRST', 'MID', 'LAST', 'FIRST']
    """

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        self._limit_to(step_limit)

    def _limit_to(self, step_limit: float | None) -> None:
        limit = math.inf
        if step_limit is not None:
            limit = real_number(self, "step_limit", step_limit, finite=False)
        if limit <= 0:
            raise ValueError(
                f"{type(self).__name__}: step_limit must be above 0, or None, got {step_limit!r}."
            )
        self._use(StepLimit(self._specs, limit))

    def _paced(self, inner: Pace) -> Pace:
        return inner.limited(transform_of(self).limit)

    # Subclasses that were written for Acme read and set these two.

    @property
    def _step_limit(self) -> float | None:
        limit = transform_of(self).limit
        return None if limit == math.inf else int(limit) if limit % 1 == 0 else limit

    @_step_limit.setter
    def _step_limit(self, step_limit: float | None) -> None:
        if self._is_built():
            steps = self._elapsed_steps
            self._limit_to(step_limit)
            self._elapsed_steps = steps

    @property
    def _elapsed_steps(self) -> int:
        return int(self._stage_state["steps"])

    @_elapsed_steps.setter
    def _elapsed_steps(self, steps: int) -> None:
        if self._is_built():
            self._stage_state["steps"] = np.int64(steps)


def limits_in(environment: dm_env.Environment) -> Iterator[tuple[Any, float]]:
    """Each layer with a step limit, and the steps of `environment` that the limit allows."""
    repeats = 1
    for layer in walk(environment):
        own = getattr(layer, "__dict__", {})
        if isinstance(layer, StepLimitWrapper):
            yield layer, transform_of(layer).limit / repeats
        elif own.get("_max_episode_steps"):  # Gymnasium's TimeLimit.
            yield layer, own["_max_episode_steps"] / repeats
        repeats *= own.get("_num_repeats") or own.get("_action_repeats") or 1
