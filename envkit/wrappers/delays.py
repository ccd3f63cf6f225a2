"""Wrappers under which actions, observations or rewards arrive some steps late."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit.core.stateful import StageWrapper
from envkit.errors import blaming
from envkit.transforms.delays import Delay, RewardDelay

_MAX_DELAY = 100_000


class _Delaying(StageWrapper):
    _field: str

    def __init__(self, environment: dm_env.Environment, delay: int) -> None:
        super().__init__(environment)
        steps = whole_number(self, "delay", delay, 0, _MAX_DELAY)
        with blaming(self, self._field):
            self._use(self._delay_by(steps))

    def _delay_by(self, steps: int) -> Delay:
        return Delay(self._specs, self._field, steps)


class ActionDelayWrapper(_Delaying):
    """Takes each action `delay` steps late. Until then, the episode's first action is taken.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.DiscreteEnvironment(num_actions=9)
    >>> env = ActionDelayWrapper(source, 2)
    >>> _ = env.reset(), [env.step(action) for action in (5, 6, 7, 8)]
    >>> [int(action) for action in source.actions]
    [5, 5, 5, 6]
    """

    _field = "action"


class ObservationDelayWrapper(_Delaying):
    """Shows each observation `delay` steps late. Until then, the episode's first is shown.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = ObservationDelayWrapper(fakes.CountingEnvironment(), 2)
    >>> [int(env.step(0).observation["step"]) for _ in range(5)]
    [0, 0, 0, 1, 2]
    """

    _field = "observation"


class RewardDelayWrapper(_Delaying):
    """Pays each reward `delay` steps late, and 0 until the first arrives.

    LAST pays all that are still queued, so the return is unchanged. Put it outside any step
    limit, whose LAST it would not see. `DelayedRewardWrapper` pays sums at intervals instead.

    Specs: the reward's bounds hold that sum, and 0. Integers become int64.

    >>> from envkit.testing import fakes
    >>> env = RewardDelayWrapper(fakes.CountingEnvironment(5), 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(5)]
    [0.0, 0.0, 1.0, 2.0, 12.0]
    """

    _field = "reward"

    def _delay_by(self, steps: int) -> Delay:
        return RewardDelay(self._specs, steps)
