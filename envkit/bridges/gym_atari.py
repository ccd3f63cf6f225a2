"""Bridges for Atari games that were made with Gymnasium or gym."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env import StepType
from dm_env.specs import Array

from envkit._arguments import whole_number
from envkit._declarations import overrides
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.bridges.gym import GymWrapper
from envkit.errors import SpecError
from envkit.specs.bounds import reshaped
from envkit.specs.moves import one_move
from envkit.specs.structure import Structure


class _GymAtari(GymWrapper):
    def _why_not_copied(self) -> str | None:
        if not hasattr(getattr(self._environment, "unwrapped", None), "ale"):
            return super()._why_not_copied()
        return (
            "Gymnasium's copy of a game loses the emulator's state. "
            "Use envkit.load('atari:GAME'), which copies exactly."
        )


class GymAtariAdapter(_GymAtari, init_is_optional=True):
    """A Gymnasium Atari game as `AtariWrapper` takes it.

    The observation is `(rgb, lives)`, and the action a list of one index. `seed` goes to the first
    reset only. As in Acme, a subclass may use or replace `_wrap_observation`.

    Needs the `atari` extra.

    Specs: the screen and the lives, and a list of one action.

    >>> import ale_py, gymnasium
    >>> screen, lives = GymAtariAdapter(gymnasium.make("ALE/Breakout-v5")).reset().observation
    >>> screen.shape, int(lives)
    ((210, 160, 3), 5)
    """

    def __init__(self, environment: Any, *, seed: int | None = None) -> None:
        super().__init__(environment, seed=seed)
        self._action_list = Structure([self._action_spec], owner=self, field="action")

    def observation_spec(self) -> SpecTree:
        return super().observation_spec(), Array((), np.float64, "lives")

    def action_spec(self) -> SpecTree:
        return [super().action_spec()]

    def _step_source(self, action: ValueTree) -> TimeStep:
        (index,) = self._action_list.flatten(one_move([self._action_spec], action))
        return super()._step_source(index)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return timestep._replace(observation=self._wrap_observation(timestep.observation))

    def _wrap_observation(self, observation: ValueTree) -> ValueTree:
        # A subclass's own `step` or `reset` may have left the info as it was.
        ale = getattr(getattr(self._environment, "unwrapped", None), "ale", None)
        is_stale = ale is not None and overrides(self, GymAtariAdapter, "step", "reset")
        info = {} if is_stale else self._last_info or {}
        lives = info.get("lives", info.get("ale.lives"))
        if lives is None:
            if ale is None:
                raise SpecError("the info has no key 'lives'", "Use GymWrapper outside Atari.")
            lives = ale.lives()
        return observation, np.float64(lives)


class AtariDopamineWrapper(_GymAtari):
    """Bridges a Gym-style game that is already preprocessed as Dopamine does.

    It drops a channel axis of size 1, and truncates after `max_episode_len` steps. `seed` goes to
    the first reset only.

    Needs the `atari` extra.

    Specs: the game's spaces, less a channel axis of size 1.

    >>> import ale_py, gymnasium
    >>> game = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1))
    >>> AtariDopamineWrapper(game).reset().observation.shape
    (84, 84)
    """

    def __init__(
        self, environment: Any, max_episode_len: int = 108_000, *, seed: int | None = None
    ) -> None:
        super().__init__(environment, seed=seed)
        self._limit = whole_number(self, "max_episode_len", max_episode_len)
        spec = self._observation_spec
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
        frame = timestep.observation.reshape(self._observation_spec.shape)
        return timestep._replace(step_type=step_type, observation=frame)
