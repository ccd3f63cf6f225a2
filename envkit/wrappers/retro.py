"""Wrappers for console games, as in baselines. Only the movies need stable-retro."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

import dm_env
import numpy as np
from dm_env import TimeStep
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._arguments import one_of, real_number, suggestion, whole_number
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.bounds import bounds, is_numeric
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Shape
from envkit.transforms.base import Transform
from envkit.wrappers.base import EpisodeWrapper, layers
from envkit.wrappers.episodes import StepLimitWrapper
from envkit.wrappers.extending import Extension
from envkit.wrappers.rewards import require_scalar_reward
from envkit.wrappers.transforming import TransformWrapper

_PRESETS = {"sonic": ("LEFT", "RIGHT", "LEFT+DOWN", "RIGHT+DOWN", "DOWN", "DOWN+B", "B")}
_TIMEOUT = "value_estimation_timeout"


class _Buttons(Transform):
    def __init__(self, spec: Any, combinations: Iterable[Any], buttons: Sequence[Any]) -> None:
        fits = isinstance(spec, Array) and spec.shape == (len(buttons),) and is_numeric(spec)
        if not fits or (bounds(spec)[0] > 0).any() or (bounds(spec)[1] < 1).any():
            raise SpecError(
                f"expected a 0 or 1 for each of {len(buttons)} named buttons, got {spec!r}",
                "Give `buttons`, a name for each element of the action.",
            )
        rows = []
        for item in combinations:
            pressed = item.replace("+", " ").split() if isinstance(item, str) else list(item)
            for name in pressed:
                if name not in buttons:
                    raise SpecError(f"there is no button {name!r}", suggestion(name, buttons))
            rows.append([name in pressed for name in buttons])
        if not rows:
            raise SpecError("no combinations were given", "Give some, such as ['LEFT', 'DOWN+B'].")
        super().__init__(spec, DiscreteArray(len(rows), name=spec.name))
        self._table = np.array(rows, spec.dtype)
        self._read = LeafReader(self.spec).read_action

    def invert(self, value: Any, lead: Shape) -> Any:
        return self._table.take(self._read(value, lead), 0)


class ButtonActionWrapper(TransformWrapper):
    """Offers combinations of buttons as one discrete action.

    Args:
        environment: Its action has a 0 or 1 for each button.
        combinations: Each is `"DOWN+B"` or `["DOWN", "B"]`; an empty one presses nothing. The
            word `"sonic"` stands for the seven that Sonic needs.
        buttons: The buttons' names, in order. By default, `environment.buttons`.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        combinations: str | Iterable[Any] = "sonic",
        buttons: Sequence[str] | None = None,
    ) -> None:
        if isinstance(combinations, str):
            combinations = _PRESETS[one_of(self, "combinations", combinations, _PRESETS)]
        names = list(getattr(environment, "buttons", ()) if buttons is None else buttons)
        super().__init__(environment, action=lambda spec: _Buttons(spec, combinations, names))


class TimeoutObservationWrapper(EpisodeWrapper):
    """Adds `value_estimation_timeout`, which is `1 - steps / step_limit`, to the observation.

    By default the limit is that of the `StepLimitWrapper` inside, and so are the steps counted.
    An observation that is not a dict moves under `original`.
    """

    _constants = EpisodeWrapper._constants | {"_extend", "_limiter"}

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        self._limiter = None
        if step_limit is None:
            found = [layer for layer in layers(environment) if isinstance(layer, StepLimitWrapper)]
            if not found:
                raise ValueError(
                    f"{type(self).__name__}: there is no StepLimitWrapper inside. Give step_limit."
                )
            self._limiter = found[0]
            step_limit = found[0]._counter.limit
        self._limit = real_number(self, "step_limit", step_limit, 1, finite=False)
        extra = {_TIMEOUT: BoundedArray((1,), np.float32, 0, 1, _TIMEOUT)}
        self._extend = self._named(
            "observation", Extension, self._specs.observations, extra, "original"
        )
        self._set_specs(observations=self._extend.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._steps = -1
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        self._steps = self._steps + 1 if self._limiter is None else self._limiter._counter.steps
        extra = {_TIMEOUT: np.array([max(0.0, 1 - self._steps / self._limit)], np.float32)}
        observation = self._named("observation", self._extend, timestep.observation, extra)
        return timestep._replace(observation=observation)


class AllowBacktrackingWrapper(EpisodeWrapper):
    """Pays only for raising the episode's best total reward, so that going back costs nothing."""

    _constants = EpisodeWrapper._constants | {"_read"}

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment)
        inner = require_scalar_reward(self)
        self._read = LeafReader(inner).read
        high = np.maximum(bounds(inner)[1], inner.dtype.type(0))
        self._set_specs(rewards=BoundedArray((), inner.dtype, 0, high, inner.name))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        # How far the total is below its best. Unlike the two totals, it adds no rounding error.
        self._behind = 0
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        gain = self._named("reward", self._read, timestep.reward, ()).item() - self._behind
        self._behind = max(0, -gain)
        return timestep._replace(reward=self._specs.rewards.dtype.type(max(gain, 0)))


class RetroMovieWrapper(EpisodeWrapper):
    """Saves the buttons of every `record_every`-th episode, the first included, as a .bk2 movie.

    Movies go to `directory` as `GAME-STATE-NNNNNN.bk2`, and never replace a file.
    """

    _keeps_values = True

    def __init__(
        self,
        environment: dm_env.Environment,
        directory: str | os.PathLike[str],
        record_every: int = 1,
    ) -> None:
        super().__init__(environment)
        game = getattr(layers(environment)[-1], "unwrapped", None)
        if not hasattr(game, "record_movie") or not getattr(game, "statename", None):
            raise UnsupportedError(
                f"{type(self).__name__} needs a retro game that starts from a saved state. "
                "Load one with envkit.load('retro:GAME')."
            )
        self._game: Any = game
        self._every = whole_number(self, "record_every", record_every)
        self._directory = os.path.abspath(os.path.expanduser(directory))
        os.makedirs(self._directory, exist_ok=True)
        self._episodes = 0

    def _reset_source(self) -> TimeStep:
        game = self._game
        game.stop_record()
        if self._episodes % self._every == 0:
            state = os.path.splitext(os.path.basename(game.statename))[0]
            stem = os.path.join(self._directory, f"{game.gamename}-{state}")
            game.movie_id = self._episodes
            while os.path.exists(f"{stem}-{game.movie_id:06d}.bk2"):
                game.movie_id += 1
            game.auto_record(self._directory)
        self._episodes += 1
        return self._environment.reset()

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if timestep.last():
            self._game.stop_record()
        return timestep

    def close(self) -> None:
        self._game.stop_record()
        super().close()

    def __reduce_ex__(self, protocol: Any = None) -> Any:
        raise UnsupportedError(
            f"{type(self).__name__} writes files, and cannot be copied. Copy what it wraps."
        )

    _get_state = __reduce_ex__
