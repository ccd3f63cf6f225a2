"""Runs an actor in an environment."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any

import dm_env

from envkit._arguments import reads_switches, whole_number
from envkit.core.batch import one_dm_env
from envkit.core.returns import ReturnCounter
from envkit.loops.actors import Actor
from envkit.loops.counter import Counter
from envkit.loops.loggers import Logger, TerminalLogger

_DURATIONS = (
    "env_reset_duration_sec",
    "env_step_duration_sec",
    "select_action_duration_sec",
    "episode_duration",
)


class _Brief(TerminalLogger):
    def write(self, data: Mapping[str, Any]) -> None:
        super().write({key: value for key, value in data.items() if key not in _DURATIONS})


class EnvironmentLoop:
    """Runs whole episodes of an actor in an environment, as Acme's loop does.

    >>> import envkit
    >>> env = envkit.testing.fakes.DiscreteEnvironment(episode_length=5)
    >>> EnvironmentLoop(env, envkit.RandomActor(env.action_spec())).run_episode()["steps"]
    5

    Args:
        environment: Any dm_env.
        actor: Has `select_action`, `observe_first`, `observe` and `update`.
        counter: Has `increment(episodes=, steps=)`, which returns the totals.
        logger: Has `write(dict)`. By default, the terminal, at most once a second, and
            without the durations.
        should_update: Whether to call `actor.update` after each step.
        label: Begins the default logger's lines.
        observers: Each has `observe_first(env, timestep)`, `observe(env, timestep, action)` and
            `get_metrics()`, whose entries join each episode's result.
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        actor: Actor,
        counter: Any = None,
        logger: Logger | None = None,
        should_update: bool = True,
        label: str = "environment_loop",
        observers: Iterable[Any] = (),
    ) -> None:
        self._environment = one_dm_env(environment, type(self).__name__)
        self._actor = actor
        self._counter = Counter() if counter is None else counter
        self._logger = _Brief(label, time_delta=1.0) if logger is None else logger
        self._should_update = should_update
        self._observers = list(observers)
        self._return = ReturnCounter(environment.reward_spec())

    def run_episode(self) -> dict[str, Any]:
        """Runs one episode, and logs nothing.

        Returns:
            `episode_length`, `episode_return` (in float64), `steps_per_second`, the totals
            `episodes` and `steps`, `env_reset_duration_sec`, and the means over the steps
            `env_step_duration_sec` and `select_action_duration_sec`.
        """
        environment, actor = self._environment, self._actor
        started = time.perf_counter()
        self._return.reset()
        timestep = environment.reset()
        resetting, selecting, stepping = time.perf_counter() - started, 0.0, 0.0
        actor.observe_first(timestep)
        for observer in self._observers:
            observer.observe_first(environment, timestep)
        while not timestep.last():
            before = time.perf_counter()
            action = actor.select_action(timestep.observation)
            between = time.perf_counter()
            timestep = environment.step(action)
            selecting += between - before
            stepping += time.perf_counter() - between
            self._return.add(timestep.reward)
            actor.observe(action, next_timestep=timestep)
            for observer in self._observers:
                observer.observe(environment, timestep, action)
            if self._should_update:
                actor.update()
        steps = self._return.steps
        result = {
            "episode_length": steps,
            "episode_return": self._return.total,
            "steps_per_second": steps / max(time.perf_counter() - started, 1e-9),
            "env_reset_duration_sec": resetting,
            "env_step_duration_sec": stepping / max(steps, 1),
            "select_action_duration_sec": selecting / max(steps, 1),
            **self._counter.increment(episodes=1, steps=steps),
        }
        for observer in self._observers:
            result.update(observer.get_metrics())
        return result

    def run(self, num_episodes: int | None = None, num_steps: int | None = None) -> int:
        """Runs and logs episodes until `num_episodes` or `num_steps`; with neither, for ever.

        No episode is cut short. Each result gains `episode_duration`, in seconds. Returns the
        number of steps taken.
        """
        if num_episodes is not None and num_steps is not None:
            raise ValueError(f"{type(self).__name__}: give num_episodes or num_steps, not both.")
        max_episodes, max_steps = (
            float("inf") if count is None else whole_number(self, name, count, 0)
            for name, count in (("num_episodes", num_episodes), ("num_steps", num_steps))
        )
        episodes = steps = 0
        while episodes < max_episodes and steps < max_steps:
            started = time.perf_counter()
            result = {**self.run_episode(), "episode_duration": time.perf_counter() - started}
            episodes += 1
            steps += result["episode_length"]
            self._logger.write(result)
        return steps
