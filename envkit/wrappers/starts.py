"""Wrappers that change the state in which episodes start."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import dm_env

from envkit._arguments import optional_seed, reads_switches, whole_number
from envkit._types import TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper, notify
from envkit.core.wrapper import reseeder
from envkit.errors import blaming
from envkit.specs.masks import LegalMoves
from envkit.specs.moves import one_move
from envkit.specs.reading import Reader
from envkit.specs.sampling import Sampler
from envkit.specs.timesteps import as_first
from envkit.specs.validation import validate

_MAX_STEPS = 1_000_000


def valid_action(wrapper: EpisodeWrapper, action: ValueTree) -> ValueTree:
    """A private copy of `action`, which must be valid for the wrapper's inner spec."""
    spec = wrapper.environment.action_spec()
    with blaming(wrapper, "action"):
        action = one_move(spec, action)
        return validate(spec, Reader(spec, copy=True).read(action, ()))


def _after(environment: dm_env.Environment, timestep: TimeStep, actions: Iterable[Any]) -> TimeStep:
    """FIRST, after `actions`. An episode that ends among them starts again."""
    for action in actions:
        timestep = environment.step(action)
        if timestep.last():
            timestep = environment.reset()
    return as_first(timestep, timestep.observation)


class StartActionsWrapper(EpisodeWrapper):
    """Takes `actions` at the start of each episode, and drops their rewards.

    `[1, 2]` is what starts the Atari games that wait for FIRE.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> int(StartActionsWrapper(fakes.CountingEnvironment(), [1, 0]).reset().observation["step"])
    2
    """

    _unsaved = {"_actions"}

    def __init__(self, environment: dm_env.Environment, actions: Iterable[Any]) -> None:
        super().__init__(environment)
        self._actions = [valid_action(self, action) for action in actions]
        self._copy = Reader(self._specs.actions, copy=True).read

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return _after(self._environment, timestep, (self._copy(a, ()) for a in self._actions))


class RandomStartsWrapper(EpisodeWrapper):
    """Begins with 0 to `max_random_steps - 1` random actions, and drops their rewards.

    It does so in a run's first episode if `on_startup`, and in all if `every_episode`.

    `seed` fixes the random draws.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = RandomStartsWrapper(fakes.CountingEnvironment(), 3, every_episode=True, seed=0)
    >>> sorted({int(env.reset().observation["step"]) for _ in range(99)})
    [0, 1, 2]
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        max_random_steps: int,
        on_startup: bool = True,
        every_episode: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        self._limit = whole_number(self, "max_random_steps", max_random_steps, 1, _MAX_STEPS)
        with blaming(self, "action"):
            self._sample = Sampler(self._specs.actions)
        self._legal = LegalMoves(self._specs.actions)
        self._on_startup, self._every_episode = on_startup, every_episode
        self._on_reseed(seed)

    def _on_reseed(self, seed: int | None) -> None:
        self._random = self._generator(seed)
        self._due = self._on_startup or self._every_episode

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        count = self._random.integers(self._limit) if self._due else 0
        self._due = self._every_episode
        for _ in range(count):
            action = self._sample(self._random)
            action = self._legal.keep(action, timestep.observation, self._random)
            timestep = _after(self._environment, timestep, [action])
        return as_first(timestep, timestep.observation)


class FixedStartWrapper(EpisodeWrapper):
    """Reseeds the environment inside before every episode, so that all start alike.

    Without `seed`, one is drawn once.

    Specs: unchanged.

    >>> import envkit
    >>> env = FixedStartWrapper(envkit.load("gym:Pendulum-v1", seed=0), seed=1)
    >>> env.reset().observation.tolist() == env.reset().observation.tolist()
    True
    """

    _keeps_values = True

    def __init__(self, environment: dm_env.Environment, seed: int | None = None) -> None:
        super().__init__(environment)
        reseeder(self._environment)  # Refuses now, and not at the first reset.
        drawn = int(self._generator(None).integers(2**32))
        self._start_seed = drawn if seed is None else optional_seed(self, seed)

    def _on_reseed(self, seed: int) -> None:
        self._start_seed = seed

    def _reset_source(self) -> TimeStep:
        assert self._start_seed is not None
        reseeder(self._environment)(self._start_seed)
        if self._layer_record.used:
            notify(self._environment, "same run")
        return self._environment.reset()

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if timestep.last():  # The reseed will end a game that has only lost a life.
            notify(self._environment, "cut")
        return timestep
