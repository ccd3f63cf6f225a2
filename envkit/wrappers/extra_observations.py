"""Wrappers that add keys to the observation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import real_number, whole_number
from envkit._types import TimeStep
from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import info_entry, layers
from envkit.specs.bounds import default_value, nearest, with_zero
from envkit.specs.structure import map_leaves
from envkit.transforms.extension import Extension
from envkit.wrappers.step_limit import StepLimitWrapper, counter_of


class RewardObservationWrapper(EpisodeWrapper):
    """Adds the last reward to the observation as `key`; 0 at FIRST.

    An observation that is not a dict moves under `observation`.
    """

    def __init__(self, environment: dm_env.Environment, key: str = "reward") -> None:
        super().__init__(environment)
        self._key = key
        rewards = map_leaves(lambda _, leaf: with_zero(leaf), self._specs.rewards)
        self._zero = nearest(rewards)
        self._extend = Extension(self, self._specs.observations, {key: rewards})
        self._set_specs(observations=self._extend.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._extend(timestep, {self._key: self._zero})

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._extend(timestep, {self._key: timestep.reward})


class InfoObservationWrapper(EpisodeWrapper):
    """Copies info entries into the observation, each as `info_<key>`.

    `keys` maps each key to its spec; a plain list of keys means float32 scalars. An entry that
    a reset does not give is its spec's default value, and one that a step does not is an error.
    An observation that is not a dict moves under `observation`.
    """

    def __init__(
        self, environment: dm_env.Environment, keys: Mapping[str, Any] | Iterable[str]
    ) -> None:
        super().__init__(environment)
        if not isinstance(keys, Mapping):
            names = [keys] if isinstance(keys, str) else keys
            keys = {key: Array((), np.float32, f"info_{key}") for key in names}
        extra = {f"info_{key}": spec for key, spec in keys.items()}
        self._extend = Extension(self, self._specs.observations, extra)
        self._defaults = {key: default_value(spec) for key, spec in keys.items()}
        self._set_specs(observations=self._extend.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        info = self.get_info()
        return self._with(timestep, {k: info.get(k, v) for k, v in self._defaults.items()})

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._with(timestep, {key: info_entry(self, key) for key in self._defaults})

    def _with(self, timestep: TimeStep, entries: Mapping[str, Any]) -> TimeStep:
        extra = {f"info_{key}": value for key, value in entries.items()}
        return self._extend(timestep, extra)


_TIMEOUT = "value_estimation_timeout"


class TimeoutObservationWrapper(EpisodeWrapper):
    """Adds `value_estimation_timeout`, which is `1 - steps / step_limit`, to the observation.

    By default the limit is that of the `StepLimitWrapper` inside, and so are the steps counted.
    An observation that is not a dict moves under `original`.
    """

    _unsaved = {"_limiter"}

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
            step_limit = counter_of(found[0]).limit
        self._limit = real_number(self, "step_limit", step_limit, 1, finite=False)
        extra = {_TIMEOUT: BoundedArray((1,), np.float32, 0, 1, _TIMEOUT)}
        self._extend = Extension(self, self._specs.observations, extra, "original")
        self._set_specs(observations=self._extend.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._steps = -1
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        limiter = self._limiter
        self._steps = self._steps + 1 if limiter is None else counter_of(limiter).steps
        extra = {_TIMEOUT: np.array([max(0.0, 1 - self._steps / self._limit)], np.float32)}
        return self._extend(timestep, extra)


_MAX_DUMMIES = 1_000_000


class DummyObservationWrapper(EpisodeWrapper):
    """Adds `size` standard normal numbers, which mean nothing, to the observation as `key`.

    An observation that is not a dict moves under `observation`.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        size: int,
        key: str = "dummy",
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        self._size, self._key = whole_number(self, "size", size, 1, _MAX_DUMMIES), key
        extra = {key: Array((self._size,), np.float64, key)}
        self._extend = Extension(self, self._specs.observations, extra)
        self._set_specs(observations=self._extend.spec)
        self._random = self._generator(seed)

    def _on_reseed(self, seed: int) -> None:
        self._random = self._generator(seed)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        extra = {self._key: self._random.standard_normal(self._size)}
        return self._extend(timestep, extra)
