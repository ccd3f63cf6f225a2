"""Wrappers that add keys to the observation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env import TimeStep
from dm_env.specs import Array

from envkit.errors import SpecError
from envkit.specs.bounds import default_value, with_zero
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, map_leaves, mapping_like
from envkit.wrappers.base import EpisodeWrapper
from envkit.wrappers.rewards import info_entry


class Extension(Constant):
    """Adds the keys of `extra` to an observation. One that is not a dict moves under `under`."""

    def __init__(self, spec: Any, extra: Mapping[str, Any], under: str = "observation") -> None:
        self._under = None if isinstance(spec, Mapping) else under
        self._model = spec if self._under is None else {under: spec}
        for key in extra:
            if key in self._model:
                raise SpecError(
                    f"already has the key {key!r}", "Move it with RenameObservationWrapper first."
                )
        self.spec = mapping_like(self._model, {**self._model, **extra})
        self._read = Reader(dict(extra), "read_reward", copy=True).read

    def __call__(self, observation: Any, extra: Mapping[str, Any]) -> Any:
        if self._under is not None:
            observation = {self._under: observation}
        elif not isinstance(observation, Mapping):
            raise SpecError(
                f"expected a mapping, got {type(observation).__name__}", "Correct the spec."
            )
        return mapping_like(self._model, {**observation, **self._read(extra, ())})


class RewardObservationWrapper(EpisodeWrapper):
    """Adds the last reward to the observation as `key`; 0 at FIRST.

    An observation that is not a dict moves under `observation`.
    """

    def __init__(self, environment: dm_env.Environment, key: str = "reward") -> None:
        super().__init__(environment)
        self._key = key
        rewards = map_leaves(lambda _, leaf: with_zero(leaf), self._specs.rewards)
        self._zero = map_leaves(lambda _, leaf: np.zeros(leaf.shape, leaf.dtype), rewards)
        self._extend = self._named(
            "observation", Extension, self._specs.observations, {key: rewards}
        )
        self._set_specs(observations=self._extend.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._with(timestep, self._zero)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._with(timestep, timestep.reward)

    def _with(self, timestep: TimeStep, reward: Any) -> TimeStep:
        extended = self._named(
            "observation", self._extend, timestep.observation, {self._key: reward}
        )
        return timestep._replace(observation=extended)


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
        self._extend = self._named("observation", Extension, self._specs.observations, extra)
        self._defaults = {key: default_value(spec) for key, spec in keys.items()}
        self._set_specs(observations=self._extend.spec)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        info = self.get_info()
        return self._with(timestep, {k: info.get(k, v) for k, v in self._defaults.items()})

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._with(timestep, {key: info_entry(self, key) for key in self._defaults})

    def _with(self, timestep: TimeStep, entries: Mapping[str, Any]) -> TimeStep:
        extra = {f"info_{key}": value for key, value in entries.items()}
        extended = self._named("observation", self._extend, timestep.observation, extra)
        return timestep._replace(observation=extended)
