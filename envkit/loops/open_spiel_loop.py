"""Runs one actor for each player of a turn-based game."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import reads_switches
from envkit._types import TimeStep
from envkit.core.stack import undeclared_specs
from envkit.loops.actors import Actor
from envkit.loops.environment_loop import EnvironmentLoop
from envkit.loops.loggers import Logger


class _Seat:
    """One player's actor, and what has happened since its last move."""

    def __init__(self, player: int, actor: Actor, should_update: bool) -> None:
        self._player, self._actor, self._should_update = player, actor, should_update
        self._action: Any = None
        self.has_moved = False
        self._reward, self._discount = 0.0, 1.0

    def add(self, timestep: TimeStep) -> None:
        self._reward += float(timestep.reward[self._player])
        self._discount *= float(timestep.discount[self._player])

    def show(self, timestep: TimeStep) -> None:
        view = timestep.observation[self._player]
        if not self.has_moved:
            self._actor.observe_first(dm_env.restart(view))
            return
        reward = timestep.reward.dtype.type(self._reward)
        discount = timestep.discount.dtype.type(self._discount)
        self._reward, self._discount = 0.0, 1.0
        step_type = StepType.LAST if timestep.last() else StepType.MID
        self._actor.observe(self._action, next_timestep=TimeStep(step_type, reward, discount, view))
        if self._should_update:
            self._actor.update()

    def move(self, timestep: TimeStep) -> Any:
        self.show(timestep)
        self._action = self._actor.select_action(timestep.observation[self._player])
        self.has_moved = True
        return self._action


class OpenSpielEnvironmentLoop(EnvironmentLoop):
    """Shows each actor its own turns and the end, with the rewards in between added up.

    An actor sees its own `OLT`, and scalar rewards and discounts. One that never gets a turn sees
    nothing. `episode_return` has an entry for each player.

    Args:
        environment: A turn-based game of OpenSpiel's or PettingZoo's, perhaps wrapped.
        actors: One for each player, in order.
        counter: As for `EnvironmentLoop`.
        logger: As for `EnvironmentLoop`.
        should_update: Whether to call an actor's `update` after each of its `observe`.
        label: Begins the default logger's lines.
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        actors: Sequence[Actor],
        counter: Any = None,
        logger: Logger | None = None,
        should_update: bool = True,
        label: str = "open_spiel_environment_loop",
    ) -> None:
        self._actors = list(actors)
        players = getattr(environment, "num_players", None)
        if players is None:
            raise TypeError(f"{type(self).__name__} needs a turn-based game. Use EnvironmentLoop.")
        if players != len(self._actors):
            raise ValueError(
                f"{type(self).__name__}: the game has {players} players, and got "
                f"{len(self._actors)} actors. Give one for each."
            )
        super().__init__(environment, self._actors[0], counter, logger, should_update, label)
        self._takes_list = undeclared_specs(environment) is not None

    def run_episode(self) -> dict[str, Any]:
        """Runs one game, and logs nothing. The result is `EnvironmentLoop`'s, less durations."""
        environment, started = self._environment, time.perf_counter()
        seats = [_Seat(i, actor, self._should_update) for i, actor in enumerate(self._actors)]
        total, steps = np.zeros(len(seats)), 0
        timestep = environment.reset()
        while not timestep.last():
            action = seats[environment.current_player].move(timestep)
            timestep = environment.step([action] if self._takes_list else action)
            total, steps = total + timestep.reward, steps + 1
            for seat in seats:
                seat.add(timestep)
        for seat in seats:
            if seat.has_moved:
                seat.show(timestep)
        return {
            "episode_length": steps,
            "episode_return": total,
            "steps_per_second": steps / max(time.perf_counter() - started, 1e-9),
            **self._counter.increment(episodes=1, steps=steps),
        }
