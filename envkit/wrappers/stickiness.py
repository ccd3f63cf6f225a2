"""Wrappers that take the previous action in place of the agent's."""

from __future__ import annotations

import dm_env

from envkit._arguments import real_number, whole_number
from envkit._types import TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.specs.reading import Reader


class _Holding(EpisodeWrapper):
    def __init__(
        self, environment: dm_env.Environment, probability: float, seed: int | None
    ) -> None:
        super().__init__(environment)
        self._probability = real_number(self, "probability", probability, 0, 1)
        self._copy = Reader(self._specs.actions, self, "action", copy=True).read
        self._random = self._generator(seed)

    def _on_reseed(self, seed: int) -> None:
        self._random = self._generator(seed)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._steps = 0
        return timestep

    def _step_source(self, action: ValueTree) -> TimeStep:
        action = self._copy(action, ())
        if not self._holds():
            self._held = action
        self._steps += 1
        return self._environment.step(self._copy(self._held, ()))

    def _holds(self) -> bool:
        raise NotImplementedError


class StickyActionWrapper(_Holding):
    """With `probability`, takes the last action again. An episode's first action never sticks.

    Only every `period`-th step can stick. Beneath `ActionRepeatWrapper(period)`, that is the
    first frame of each step, which makes retro's stochastic frame skip.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        probability: float = 0.25,
        period: int = 1,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment, probability, seed)
        self._period = whole_number(self, "period", period)

    def _holds(self) -> bool:
        may_stick = self._steps > 0 and self._steps % self._period == 0
        return may_stick and self._random.random() < self._probability


class ActionHoldWrapper(_Holding):
    """With `probability`, keeps an action for `steps` steps in all, whatever the agent sends.

    Unlike under `ActionRepeatWrapper`, the agent still sees every step.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        steps: int,
        probability: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment, probability, seed)
        self._length = whole_number(self, "steps", steps)
        self._until = 0

    def _holds(self) -> bool:
        if 0 < self._steps < self._until:
            return True
        self._until = self._steps + self._length * (self._random.random() < self._probability)
        return False
