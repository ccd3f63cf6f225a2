"""Truncates long episodes."""

from __future__ import annotations

import math

import dm_env

from envkit._arguments import real_number
from envkit.core.acme import AcmeStageWrapper
from envkit.core.episode import KeepsValues
from envkit.transforms.timing import StepLimit


class StepLimitWrapper(KeepsValues, AcmeStageWrapper):
    """Truncates an episode once it has taken `step_limit` steps, keeping reward and discount.

    The limit may be fractional, as `time_limit / action_repeat` is. None is no limit.
    """

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        limit = math.inf
        if step_limit is not None:
            limit = real_number(self, "step_limit", step_limit, finite=False)
        if limit <= 0:
            raise ValueError(
                f"{type(self).__name__}: step_limit must be above 0, or None, got {step_limit!r}."
            )
        self._use(StepLimit(self._specs, limit))
