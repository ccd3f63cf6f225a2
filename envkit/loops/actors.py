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

    def select_action(self, observation: ValueTree) -> ValueTree:
        """The action to take at `observation`."""

    def observe_first(self, timestep: TimeStep) -> None:
        """Sees the `timestep` that begins an episode."""

    def observe(self, action: ValueTree, next_timestep: TimeStep) -> None:
        """Sees the `action` that was taken, and the `next_timestep` that it led to."""

    def update(self) -> None:
        """Learns from what it has seen, or fetches new weights."""


class RandomActor:
    """Draws each action as `specs.sample` does.

    `spec` is an `EnvironmentSpec` or an action spec, and `seed` fixes the draws. In a turn-based
    game, it draws among the moves that `legal_actions` marks.
    """

    def __init__(self, spec: EnvironmentSpec | SpecTree, seed: int | None = None) -> None:
        actions = spec.actions if isinstance(spec, EnvironmentSpec) else spec
        self._sample = Sampler(actions)
        self._legal = LegalMoves(actions)
        # A stream apart from that of an environment with the same seed.
        sequence = np.random.SeedSequence(optional_seed(self, seed), spawn_key=(0, 1))
        self._rng = np.random.default_rng(sequence)

    def select_action(self, observation: ValueTree) -> ValueTree:
        """A random action. It reads `observation` only for a mask of legal moves."""
        return self._legal.keep(self._sample(self._rng), observation, self._rng)

    def observe_first(self, timestep: TimeStep) -> None:
        """Ignores `timestep`."""

    def observe(self, action: ValueTree, next_timestep: TimeStep) -> None:
        """Ignores `action` and `next_timestep`."""

    def update(self, wait: bool = False) -> None:
        """Does nothing. `wait` is there for Acme's callers."""
