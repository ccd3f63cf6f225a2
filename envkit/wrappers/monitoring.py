"""Wrappers that watch values and change none."""

from __future__ import annotations

import collections
import math
import time
from typing import Any, NamedTuple

import dm_env
import numpy as np

from envkit._arguments import whole_number
from envkit._types import TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.core.layer import Layer
from envkit.errors import SpecError
from envkit.specs.bounds import is_float
from envkit.specs.environment import FIELDS
from envkit.specs.structure import Structure
from envkit.specs.validation import StrictActions, validate_with
from envkit.transforms.counting import Tally


class EpisodeStatistics(NamedTuple):
    """A finished episode's undiscounted return, number of steps, and duration in seconds."""

    episode_return: Any
    episode_length: int
    seconds: float


class EpisodeStatisticsWrapper(Layer):
    """Keeps the return and length of episodes, as this layer sees them.

    An episode that a step limit outside it cuts off counts too.

    At LAST, `get_info()["episode"]` also has them, under Gymnasium's keys `r`, `l` and `t`.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> env = EpisodeStatisticsWrapper(fakes.CountingEnvironment(3))
    >>> _ = [env.step(0) for _ in range(4)]
    >>> float(env.episode_return), env.episode_length
    (6.0, 3)

    Attributes:
        finished_episodes: An `EpisodeStatistics` for each of the last `history` episodes.
        num_episodes: How many episodes have finished.
    """

    _only_transforms = _keeps_values = True

    def __init__(self, environment: dm_env.Environment, history: int = 100) -> None:
        super().__init__(environment)
        self._use(Tally)
        self.finished_episodes: collections.deque[EpisodeStatistics] = collections.deque(
            maxlen=whole_number(self, "history", history, 1, 2**31)
        )
        self.num_episodes = 0
        self._finished = False

    @property
    def episode_return(self) -> ValueTree:
        """The current episode's return so far."""
        totals = self._link_states[0][1:]
        return self._links[0].transform.rewards.unflatten([total.copy() for total in totals])

    @property
    def episode_length(self) -> int:
        """The current episode's steps so far."""
        return int(self._link_states[0][0])

    def get_info(self) -> dict[str, Any]:
        if not self._finished:
            return super().get_info()
        episode = dict(zip("rlt", self.finished_episodes[-1], strict=True))
        return {**super().get_info(), "episode": episode}

    def _note_first(self) -> None:
        self._started, self._finished = time.perf_counter(), False
        super()._note_first()

    def _note_last(self) -> None:
        if not self._reset_next_step:
            seconds = time.perf_counter() - self._started
            finished = EpisodeStatistics(self.episode_return, self.episode_length, seconds)
            self.finished_episodes.append(finished)
            self.num_episodes += 1
            self._finished = True
        super()._note_last()


class ValidatingWrapper(EpisodeWrapper):
    """Raises `SpecError` at the first action or timestep that does not fit its spec, or is NaN.

    Nothing is cast, but for Python numbers and lists in actions, which have no dtype.

    Specs: unchanged.

    >>> import envkit
    >>> env = ValidatingWrapper(envkit.load("gym:Pendulum-v1", seed=0))
    >>> _ = env.reset()
    >>> env.step([3.0])
    Traceback (most recent call last):
    envkit.errors.SpecError: ValidatingWrapper: action: expected a value in [-2.0, 2.0]...
    """

    _keeps_values = True
    _unsaved = {"_floats", "_structures"}

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment)
        self._structures = {
            field: Structure(spec, owner=self, field=field)
            for field, spec in zip(FIELDS, self._specs, strict=True)
        }
        self._floats = {
            field: [(i, path) for i, (path, leaf) in enumerate(structure.items()) if is_float(leaf)]
            for field, structure in self._structures.items()
        }
        self._strict = StrictActions(self._specs.actions)

    def _reset_source(self) -> TimeStep:
        timestep = self._environment.reset()
        if not timestep.first():
            raise SpecError(f"reset gave {timestep.step_type!r}", "Return dm_env.restart(...).")
        return timestep

    def _step_source(self, action: ValueTree) -> TimeStep:
        try:
            action = self._strict(action)
        except SpecError as error:
            raise error.within(self, "action") from None
        self._refuse_nan("action", self._structures["action"].flatten(action))
        timestep = self._environment.step(action)
        self._answered()
        if timestep.first():
            raise SpecError("step gave FIRST in mid-episode", "End an episode with LAST first.")
        return timestep

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        if timestep.reward is not None or timestep.discount is not None:
            raise SpecError("FIRST has a reward or discount", "Return dm_env.restart(...).")
        self._validate("observation", timestep.observation)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        for field in ("observation", "reward", "discount"):
            self._validate(field, getattr(timestep, field))
        return timestep

    def _validate(self, field: str, value: ValueTree) -> None:
        try:
            leaves = validate_with(self._structures[field], value)
        except SpecError as error:
            raise error.within(self, field) from None
        self._refuse_nan(field, leaves)

    def _refuse_nan(self, field: str, leaves: list[Any]) -> None:
        for index, path in self._floats[field]:
            item = leaves[index]
            if math.isnan(item) if isinstance(item, float) else np.count_nonzero(np.isnan(item)):
                error = SpecError("expected numbers, got NaN", "Find where it is made.", path)
                raise error.within(self, field)
