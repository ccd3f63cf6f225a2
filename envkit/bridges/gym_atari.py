"""Bridges for Atari games that were made with Gymnasium or gym."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env import StepType
from dm_env.specs import Array

from envkit._arguments import whole_number
from envkit._types import TimeStep, ValueTree
from envkit.bridges.gym import GymWrapper
from envkit.errors import SpecError
from envkit.specs.bounds import reshaped
from envkit.specs.structure import Structure


class _GymAtari(GymWrapper):
    def _why_not_copied(self) -> str | None:
        if not hasattr(getattr(self._environment, "unwrapped", None), "ale"):
            return super()._why_not_copied()
        return (
            "Gymnasium's copy of a game loses the emulator's state. "
            "Use envkit.load('atari:GAME'), which copies exactly."
        )


class GymAtariAdapter(_GymAtari):
    """A Gymnasium Atari game as `AtariWrapper` takes it.

    The observation is `(rgb, lives)`, and the action a list of one index.
    """

    def __init__(self, environment: Any, *, seed: int | None = None) -> None:
        super().__init__(environment, seed=seed)
        observation, action = self._specs[:2]
        self._action_list = Structure([action], owner=self, field="action")
        self._set_specs(
            observations=(observation, Array((), np.float64, "lives")), actions=[action]
        )

    def _step_source(self, action: ValueTree) -> TimeStep:
        (index,) = self._action_list.flatten(action)
        # Acme's own wrapper sends an array of shape (1,).
        return super()._step_source(index[0] if np.shape(index) == (1,) else index)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        lives = self._info.get("lives", self._info.get("ale.lives"))
        if lives is None:
            ale = getattr(getattr(self._environment, "unwrapped", None), "ale", None)
            if ale is None:
                raise SpecError("the info has no key 'lives'", "Use GymWrapper outside Atari.")
            lives = ale.lives()
        return timestep._replace(observation=(timestep.observation, np.float64(lives)))


class AtariDopamineWrapper(_GymAtari):
    """Bridges a Gym-style game that is already preprocessed as Dopamine does.

    It drops a channel axis of size 1, and truncates after `max_episode_len` steps.
    """

    def __init__(
        self, environment: Any, max_episode_len: int = 108_000, *, seed: int | None = None
    ) -> None:
        super().__init__(environment, seed=seed)
        self._limit = whole_number(self, "max_episode_len", max_episode_len)
        spec = self._specs.observations
        if not isinstance(spec, Array) or len(spec.shape) < 2 or spec.shape[2:] not in ((), (1,)):
            raise SpecError(
                f"expected a grey frame, got {getattr(spec, 'shape', type(spec).__name__)}",
                "Preprocess the game first, or use envkit.recipes.atari(style='dopamine').",
            ).within(self, "observation")
        self._set_specs(observations=reshaped(spec, spec.shape[:2]))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        self._steps: int = 0 if timestep.first() else self._steps + 1
        step_type = StepType.LAST if self._steps >= self._limit else timestep.step_type
        frame = timestep.observation.reshape(self._specs.observations.shape)
        return timestep._replace(step_type=step_type, observation=frame)
