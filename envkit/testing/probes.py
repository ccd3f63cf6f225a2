"""Tiny environments that each test one thing in an agent, and know the right answer.

Observations are one-hot float32 vectors. Actions are 0 or 1 or, with `continuous`, a float32
vector of one element in [-1, 1].
"""

from __future__ import annotations

import abc
import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import dm_env
import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._arguments import reads_switches, real_number, whole_number
from envkit._types import LeafValue, TimeStep
from envkit.specs.environment import EnvironmentSpec
from envkit.testing.fake_base import Fake

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "ActionProbe",
    "ConstantProbe",
    "DelayProbe",
    "MemoryProbe",
    "ObservationProbe",
    "Probe",
    "TruncationProbe",
]

_MAX_DELAY = 10_000


class _State(NamedTuple):
    """Which of the two starts the episode had, and how many steps it has taken."""

    cue: int
    time: int


class Probe(Fake):
    """The base of the probes. Its methods speak of the state that the probe is now in.

    Every probe pays on its last step only.

    Args:
        continuous: Makes the action a float. By default, it is discrete.
        seed: Fixes the probe's random draws.
        remember_actions: Whether to keep `actions`.
    """

    _num_cues = 1
    _length = 1

    @reads_switches
    def __init__(
        self, *, continuous: bool = False, seed: int = 0, remember_actions: bool = False
    ) -> None:
        self._continuous = continuous
        actions = BoundedArray((1,), np.float32, -1, 1) if continuous else DiscreteArray(2)
        spec = EnvironmentSpec(
            BoundedArray((self._num_observations(),), np.float32, 0, 1, "observation"),
            actions.replace(name="action"),
            Array((), np.float32, "reward"),
            BoundedArray((), np.float32, 0, 1, "discount"),
        )
        super().__init__(spec, remember_actions)
        self.reseed(seed)

    def best_action(self) -> LeafValue:
        """An action that no other beats."""
        cue = self._current().cue
        return np.array([cue - 0.5], np.float32) if self._continuous else np.int32(cue)

    def true_value(self, discount_factor: float = 1.0) -> float:
        """The return of the best policy from here, under `discount_factor`."""
        return self.action_value(self.best_action(), discount_factor)

    def action_value(self, action: LeafValue, discount_factor: float = 1.0) -> float:
        """The return, under `discount_factor`, of taking `action` and then the best actions."""
        factor = real_number(self, "discount_factor", discount_factor, 0, 1)
        state, action = self._current(), self._strict(action)
        wait = self._length - 1 - state.time
        reward = self._reward(state.cue, self.best_action() if wait else action)
        if self._truncates(state.cue):
            return math.inf if factor == 1 else reward / (1 - factor)
        return factor**wait * reward

    @abc.abstractmethod
    def _reward(self, cue: int, action: LeafValue) -> float:
        """What the last step pays."""

    def _build_settings(self) -> dict[str, Any]:
        return {"the length": self._length}

    def _truncates(self, cue: int) -> bool:
        return False

    def _num_observations(self) -> int:
        return self._num_cues

    def _index(self, state: _State) -> int:
        return state.cue

    def _match(self, cue: int, action: LeafValue) -> float:
        """1 for the cue's own action, and 0 for the other cue's."""
        return (
            1 - (float(action[0]) - (cue - 0.5)) ** 2 if self._continuous else float(action == cue)
        )

    def _current(self) -> _State:
        if not self._running:
            raise RuntimeError(f"{type(self).__name__}: no episode is under way. Call reset.")
        return self._state

    def _observation(self) -> LeafValue:
        return (np.arange(self._num_observations()) == self._index(self._state)).astype(np.float32)

    def _first(self) -> TimeStep:
        self._state: _State = _State(int(self._rng.integers(self._num_cues)), 0)
        return dm_env.restart(self._observation())

    def _next(self, action: LeafValue) -> TimeStep:
        cue, time = self._state
        if time + 1 < self._length:
            self._state = _State(cue, time + 1)
            return TimeStep(StepType.MID, np.float32(0), np.float32(1), self._observation())
        reward, discount = np.float32(self._reward(cue, action)), np.float32(self._truncates(cue))
        return TimeStep(StepType.LAST, reward, discount, self._observation())


class ConstantProbe(Probe):
    """One observation, one step, reward 1. Tests the value loss and the optimiser.

    `continuous`, `seed` and `remember_actions` are as for `Probe`.
    """

    def _reward(self, cue: int, action: LeafValue) -> float:
        return 1.0


class ObservationProbe(Probe):
    """Observation 0 pays -1 and observation 1 pays 1. Tests that values depend on the input.

    `continuous`, `seed` and `remember_actions` are as for `Probe`.
    """

    _num_cues = 2

    def _reward(self, cue: int, action: LeafValue) -> float:
        return 2.0 * cue - 1


class ActionProbe(Probe):
    """The action that matches the observation pays 1, and the other 0. Tests the policy.

    Continuous actions pay 1 - (action - target) ** 2, for targets of -0.5 and 0.5.

    `continuous`, `seed` and `remember_actions` are as for `Probe`.
    """

    _num_cues = 2

    def _reward(self, cue: int, action: LeafValue) -> float:
        return self._match(cue, action)


class TruncationProbe(Probe):
    """Each step pays 1. Observation 0 then terminates; observation 1 recurs, and is truncated.

    Their values are 1 and 1 / (1 - discount_factor). Tests bootstrapping at a time limit.

    `continuous`, `seed` and `remember_actions` are as for `Probe`.

    >>> probe = TruncationProbe()
    >>> sorted({(int(probe.reset().observation[1]), probe.true_value(0.5)) for _ in range(9)})
    [(0, 1.0), (1, 2.0)]
    """

    _num_cues = 2

    def _reward(self, cue: int, action: LeafValue) -> float:
        return 1.0

    def _truncates(self, cue: int) -> bool:
        return cue == 1


class _ProbeOptions(TypedDict, total=False):
    continuous: bool
    seed: int
    remember_actions: bool


class _Waiting(Probe):
    def __init__(self, delay: int = 1, **kwargs: Unpack[_ProbeOptions]) -> None:
        self._length = whole_number(self, "delay", delay, 1, _MAX_DELAY) + 1
        super().__init__(**kwargs)


class DelayProbe(_Waiting):
    """Shows the time, and pays 1 after `delay` steps that pay 0. Tests discounting.

    Other keywords go to `Probe`.
    """

    def _reward(self, cue: int, action: LeafValue) -> float:
        return 1.0

    def _num_observations(self) -> int:
        return self._length

    def _index(self, state: _State) -> int:
        return state.time


class MemoryProbe(_Waiting):
    """As `ActionProbe`, but the action that counts comes `delay` steps after the cue has gone.

    Observations 0 and 1 are the cues, 2 is waiting, and 3 asks for the answer.

    Other keywords go to `Probe`.
    """

    _num_cues = 2

    def _reward(self, cue: int, action: LeafValue) -> float:
        return self._match(cue, action)

    def _num_observations(self) -> int:
        return 4

    def _index(self, state: _State) -> int:
        return state.cue if state.time == 0 else 2 + (state.time == self._length - 1)
