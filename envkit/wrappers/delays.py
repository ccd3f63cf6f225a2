"""Wrappers under which actions, observations or rewards arrive some steps late."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit._types import Keys
from envkit.core.layer import Layer
from envkit.transforms.rewards import RewardDelay
from envkit.transforms.windows import ActionDelay, Delay


def _steps(owner: object, delay: int) -> int:
    return whole_number(owner, "delay", delay, 0, 100_000)


class ActionDelayWrapper(Layer):
    """Takes each action `delay` steps late. Until then, the episode's first action is taken.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.DiscreteEnvironment(num_actions=9)
    >>> env = ActionDelayWrapper(source, 2)
    >>> _ = env.reset(), [env.step(action) for action in (5, 6, 7, 8)]
    >>> [int(action) for action in source.actions]
    [5, 5, 5, 6]
    """

    def __init__(self, environment: dm_env.Environment, delay: int) -> None:
        super().__init__(environment)
        self._use(ActionDelay, _steps(self, delay))


class ObservationDelayWrapper(Layer):
    """Shows each observation `delay` steps late. Until then, the episode's first is shown.

    `keys` chooses the leaves. By default, all but masks of legal actions.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = ObservationDelayWrapper(fakes.CountingEnvironment(), 2)
    >>> [int(env.step(0).observation["step"]) for _ in range(5)]
    [0, 0, 0, 1, 2]
    """

    def __init__(self, environment: dm_env.Environment, delay: int, keys: Keys = None) -> None:
        super().__init__(environment)
        self._use(Delay, "observation", _steps(self, delay), keys)


class RewardDelayWrapper(Layer):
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

    def __init__(self, environment: dm_env.Environment, delay: int) -> None:
        super().__init__(environment)
        self._use(RewardDelay, _steps(self, delay))
