"""What a loop needs of an actor, and the simplest actor."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from envkit._arguments import optional_seed
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.masks import LegalMoves
from envkit.specs.sampling import Sampler


class Actor(Protocol):
    """Acme's actor interface. Any object with these methods will do."""

    def select_action(self, observation: ValueTree) -> ValueTree: ...

    def observe_first(self, timestep: TimeStep) -> None: ...

    def observe(self, action: ValueTree, next_timestep: TimeStep) -> None: ...

    def update(self) -> None: ...


class RandomActor:
    """Draws each action as `specs.sample` does, from an `EnvironmentSpec` or an action spec.

    In a turn-based game, it draws among the moves that `legal_actions` marks.
    """

    def __init__(self, spec: EnvironmentSpec | SpecTree, seed: int | None = None) -> None:
        actions = spec.actions if isinstance(spec, EnvironmentSpec) else spec
        self._sample = Sampler(actions)
        self._legal = LegalMoves(actions)
        # A stream apart from that of an environment with the same seed.
        sequence = np.random.SeedSequence(optional_seed(self, seed), spawn_key=(0, 1))
        self._rng = np.random.default_rng(sequence)

    def select_action(self, observation: ValueTree) -> ValueTree:
        return self._legal.keep(self._sample(self._rng), observation, self._rng)

    def observe_first(self, timestep: TimeStep) -> None:
        pass

    def observe(self, action: ValueTree, next_timestep: TimeStep) -> None:
        pass

    def update(self, wait: bool = False) -> None:
        pass
