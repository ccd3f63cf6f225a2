"""Wrappers that take the previous action in place of the agent's."""

from __future__ import annotations

import dm_env

from envkit._arguments import real_number, whole_number
from envkit.core.layer import Layer
from envkit.transforms.noise import Hold, Sticky


class StickyActionWrapper(Layer):
    """With `probability`, takes the last action again. An episode's first action never sticks.

    Only every `period`-th step can stick. Beneath `ActionRepeatWrapper(period)`, that is the
    first frame of each step, which makes retro's stochastic frame skip.

    `seed` fixes the random draws.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.DiscreteEnvironment(num_actions=9)
    >>> env = StickyActionWrapper(source, probability=1)
    >>> _ = env.reset(), [env.step(action) for action in (5, 6, 7)]
    >>> [int(action) for action in source.actions]
    [5, 5, 5]
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        probability: float = 0.25,
        period: int = 1,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        chance = real_number(self, "probability", probability, 0, 1)
        self._use(Sticky, chance, whole_number(self, "period", period), seed=seed)


class ActionHoldWrapper(Layer):
    """With `probability`, keeps an action for `steps` steps in all, whatever the agent sends.

    Unlike under `ActionRepeatWrapper`, the agent still sees every step.

    `seed` fixes the random draws.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.DiscreteEnvironment(num_actions=9)
    >>> env = ActionHoldWrapper(source, 2)
    >>> _ = env.reset(), [env.step(action) for action in (5, 6, 7, 8)]
    >>> [int(action) for action in source.actions]
    [5, 5, 7, 7]
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        steps: int,
        probability: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        chance = real_number(self, "probability", probability, 0, 1)
        self._use(Hold, chance, whole_number(self, "steps", steps), seed=seed)
