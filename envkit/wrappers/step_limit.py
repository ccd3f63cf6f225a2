"""Truncates long episodes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import dm_env
import numpy as np

from envkit._arguments import real_number
from envkit.core.acme import AcmeSubclassing, Setting
from envkit.core.layer import Layer, links_of
from envkit.core.pace import Pace
from envkit.core.walking import walk
from envkit.transforms.counting import StepLimit


class StepLimitWrapper(AcmeSubclassing, Layer):
    """Truncates an episode once it has taken `step_limit` steps, keeping reward and discount.

    The limit may be fractional, as `time_limit / action_repeat` is. None is no limit.

    As in Acme, a subclass may use or replace `_step_limit` and `_elapsed_steps`.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = StepLimitWrapper(fakes.CountingEnvironment(), 2)
    >>> [env.step(0).step_type.name for _ in range(4)]
    ['FIRST', 'MID', 'LAST', 'FIRST']
    """

    _step_limit = Setting("step_limit")
    _keeps_values = True

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        self._step_limit = step_limit
        self._rebuild_transform()

    def _rebuild_transform(self) -> None:
        limit, steps = math.inf, self._elapsed_steps
        if self._step_limit is not None:
            limit = real_number(self, "step_limit", self._step_limit, finite=False)
        if limit <= 0:
            raise ValueError(
                f"{type(self).__name__}: step_limit must be above 0, or None, got {limit:g}."
            )
        self._use(StepLimit, limit)
        self._elapsed_steps = steps

    def _set_state(self, state: Any) -> None:
        limit = self._step_limit
        super()._set_state(state)
        if (saved := self._step_limit) != limit:  # A curriculum has moved it.
            self._step_limit = saved

    def _paced(self, inner: Pace) -> Pace:
        return inner.limited(self._step_limit)

    @property
    def _elapsed_steps(self) -> int:
        """Acme's name for the state."""
        return int(self._link_states[0]) if self._links else 0

    @_elapsed_steps.setter
    def _elapsed_steps(self, steps: int) -> None:
        if self._links:
            self._leave_run([np.int64(steps)])


def limits_in(environment: dm_env.Environment) -> Iterator[tuple[Any, float]]:
    """Each layer with a step limit, and the steps of `environment` that the limit allows."""
    repeats = 1
    for layer in walk(environment):
        own = getattr(layer, "__dict__", {})
        if isinstance(layer, StepLimitWrapper):
            yield layer, links_of(layer)[0].transform.limit / repeats
        elif own.get("_max_episode_steps"):  # Gymnasium's TimeLimit.
            yield layer, own["_max_episode_steps"] / repeats
        repeats *= own.get("_num_repeats") or own.get("_action_repeats") or 1
