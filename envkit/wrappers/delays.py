"""Wrappers under which actions, observations or rewards arrive some steps late."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit.core.stateful import StageWrapper
from envkit.errors import blaming
from envkit.transforms.delays import Delay

_MAX_DELAY = 100_000


class _Delaying(StageWrapper):
    _field: str

    def __init__(self, environment: dm_env.Environment, delay: int) -> None:
        super().__init__(environment)
        steps = whole_number(self, "delay", delay, 0, _MAX_DELAY)
        with blaming(self, self._field):
            self._use(Delay(self._specs, self._field, steps))


class ActionDelayWrapper(_Delaying):
    """Takes each action `delay` steps late. Until then, the episode's first action is taken."""

    _field = "action"


class ObservationDelayWrapper(_Delaying):
    """Shows each observation `delay` steps late. Until then, the episode's first is shown.

    >>> from envkit.testing import fakes
    >>> env = ObservationDelayWrapper(fakes.CountingEnvironment(), 2)
    >>> [int(env.step(0).observation["step"]) for _ in range(5)]
    [0, 0, 0, 1, 2]
    """

    _first_is_a_step = True
    _field = "observation"


class RewardDelayWrapper(_Delaying):
    """Pays each reward `delay` steps late, and 0 until the first arrives.

    An episode's last `delay` rewards are never paid. `DelayedRewardWrapper` pays sums instead.
    """

    _field = "reward"
