"""Begins episodes with a random number of no-ops."""

from __future__ import annotations

import dm_env
import numpy as np

from envkit._arguments import optional_seed, whole_number
from envkit._types import TimeStep, ValueTree
from envkit.core.acme import AcmeSubclassing
from envkit.core.episode import EpisodeWrapper
from envkit.specs.reading import Reader
from envkit.specs.timesteps import as_first
from envkit.wrappers.starts import valid_action

_MAX_NOOPS = 1_000_000


class NoopStartsWrapper(AcmeSubclassing, EpisodeWrapper):
    """Begins each episode with 0 to `noop_max` steps of `noop_action`.

    Their rewards are dropped. If the episode ends among them, the rest are taken in the next.

    `seed` fixes the random draws.

    As in Acme, a subclass may use or replace `np_random`, `_noop_action` and `_noop_max`.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = NoopStartsWrapper(fakes.CountingEnvironment(), noop_max=5, seed=0)
    >>> sorted({int(env.reset().observation["step"]) for _ in range(99)})
    [0, 1, 2, 3, 4, 5]
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        noop_action: ValueTree = 0,
        noop_max: int = 30,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        self._noop_max = whole_number(self, "noop_max", noop_max, 0, _MAX_NOOPS)
        self._copy_action = Reader(self._specs.actions, self, "action", copy=True).read
        self._noop_action = valid_action(self, noop_action)
        self.np_random = np.random.RandomState(optional_seed(self, seed))

    def _on_reseed(self, seed: int) -> None:
        self.np_random = np.random.RandomState(seed)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        for _ in range(self.np_random.randint(self._noop_max + 1)):
            timestep = self._environment.step(self._copy_action(self._noop_action, ()))
            if timestep.last():
                timestep = self._environment.reset()
        return as_first(timestep, timestep.observation)
