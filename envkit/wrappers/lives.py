"""What the loss of a life does to an episode."""

from __future__ import annotations

import dm_env
from dm_env import StepType

from envkit._arguments import one_of
from envkit._types import LifeLossMode, TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper, notify
from envkit.core.stack import info_entry
from envkit.specs.bounds import nearest, with_zero
from envkit.specs.reading import Reader
from envkit.specs.structure import map_leaves
from envkit.specs.timesteps import as_first
from envkit.wrappers.starts import valid_action


class LifeLossWrapper(EpisodeWrapper):
    """Gives discount 0 to each step on which the info entry `key` falls.

    Specs: the discount's bounds hold 0.

    >>> from dm_env import restart, termination, transition
    >>> from envkit.testing import fakes
    >>> steps = [restart(0.0), transition(0, 0.0), termination(0, 0.0)]
    >>> game = fakes.ScriptedEnvironment(steps, infos=[{"lives": n} for n in (2, 1, 0)])
    >>> env = LifeLossWrapper(game)
    >>> _ = env.reset()
    >>> env.step(0).last()
    True

    Args:
        environment: Its info holds the lives left.
        mode: With `"end"`, the episode ends, and the next goes on with the same game after one
            `noop_action`. With `"restart"`, the next is a new game. With `"discount"`, the
            episode goes on. A reset in mid-episode, or after `reseed`, always starts a new game.
        noop_action: The action that does nothing.
        key: The name of the info entry.
    """

    _unsaved = {"_noop"}

    def __init__(
        self,
        environment: dm_env.Environment,
        mode: LifeLossMode = "end",
        noop_action: ValueTree = 0,
        key: str = "lives",
    ) -> None:
        super().__init__(environment)
        self._mode = one_of(self, "mode", mode, ("end", "restart", "discount"))
        self._noop = valid_action(self, noop_action) if mode == "end" else None
        self._copy = Reader(self._specs.actions, copy=True).read
        self._key = key
        self._resumes = False
        self._set_specs(discounts=map_leaves(lambda _, d: with_zero(d), self._specs.discounts))

    def _on_reseed(self, seed: int) -> None:
        self._resumes = False

    def _reset_source(self) -> TimeStep:
        resumes, self._resumes = self._resumes, False
        if resumes:
            timestep = self._environment.step(self._copy(self._noop, ()))
            if not timestep.last():
                return as_first(timestep, timestep.observation)
        return self._environment.reset()

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        # Some sources, such as retro, give no info at a reset.
        self._lives = self.get_info().get(self._key, 0)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        before, self._lives = self._lives, info_entry(self, self._key)
        # Some games show 0 lives for a few frames before they are over; that end is near enough.
        if self._lives >= before or (self._mode == "end" and self._lives <= 0):
            return timestep
        self._resumes = self._mode == "end" and not timestep.last()
        if self._mode == "restart":
            notify(self._environment, "cut")
        zero = nearest(self._discount_spec)
        step_type = timestep.step_type if self._mode == "discount" else StepType.LAST
        return timestep._replace(step_type=step_type, discount=zero)
