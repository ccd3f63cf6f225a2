"""Wrappers that add keys to the observation."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._arguments import real_number, whole_number
from envkit._types import TimeStep
from envkit.core.episode import EpisodeWrapper
from envkit.core.extraction import steps_in_time
from envkit.core.layer import Layer, links_of, state_of
from envkit.core.stack import info_entry, layers
from envkit.specs.bounds import default_value
from envkit.transforms.extras import Dummy, Extension, RewardShown, Timeout
from envkit.wrappers.step_limit import StepLimitWrapper, limits_in


class RewardObservationWrapper(Layer):
    """Adds the last reward to the observation as `key`; 0 at FIRST.

    An observation that is not a dict moves under `observation`.

    Specs: adds the reward's spec, widened to hold 0.

    >>> from envkit.testing import fakes
    >>> env = RewardObservationWrapper(fakes.CountingEnvironment())
    >>> [float(env.step(0).observation["reward"]) for _ in range(3)]
    [0.0, 1.0, 2.0]
    """

    def __init__(self, environment: dm_env.Environment, key: str = "reward") -> None:
        super().__init__(environment)
        self._use(RewardShown, key)


class InfoObservationWrapper(EpisodeWrapper):
    """Copies info entries into the observation, each as `info_<key>`.

    `keys` maps each key to its spec; a plain list of keys means float32 scalars. An entry that
    a reset does not give is its spec's default value, and one that a step does not is an error.
    An observation that is not a dict moves under `observation`.

    Specs: adds the specs given, or float32 scalars.

    >>> import envkit
    >>> env = InfoObservationWrapper(envkit.load("gym:FrozenLake-v1"), ["prob"])
    >>> float(env.reset().observation["info_prob"])
    1.0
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


class TimeoutObservationWrapper(Layer):
    """Adds `value_estimation_timeout`, which is `1 - steps / step_limit`, to the observation.

    By default `step_limit` is that of the `StepLimitWrapper` inside, and so are the steps counted.
    Of several, it is the one that ends the episode first. An observation that is not a dict moves
    under `original`.

    Specs: adds one float32 from 0 to 1.

    >>> from envkit.testing import fakes
    >>> env = TimeoutObservationWrapper(fakes.CountingEnvironment(), 4)
    >>> [env.step(0).observation["value_estimation_timeout"].item() for _ in range(3)]
    [1.0, 0.75, 0.5]
    """

    def __init__(self, environment: dm_env.Environment, step_limit: float | None = None) -> None:
        super().__init__(environment)
        count = None
        if step_limit is None:
            stack = layers(environment)
            depths = [i for i, layer in enumerate(stack) if isinstance(layer, StepLimitWrapper)]
            if not depths:
                raise ValueError(
                    f"{type(self).__name__}: there is no StepLimitWrapper inside, other than in a "
                    "pipeline or in a batch's members. Give step_limit."
                )
            allowed = {id(layer): steps for layer, steps in limits_in(environment)}
            depth = min(depths, key=lambda i: allowed[id(stack[i])])
            limiter = stack[depth]
            step_limit = links_of(limiter)[0].transform.limit
            if not all(map(steps_in_time, stack[: depth + 1])):
                count = functools.partial(state_of, limiter)
                self._obstacle = "it counts the steps of a limit beneath a layer that changes them"
        self._limit = real_number(self, "step_limit", step_limit, 1, finite=False)
        self._use(Timeout, self._limit, count)

    def _part_arguments(self) -> dict[str, Any]:
        return {**super()._part_arguments(), "step_limit": self._limit}


_MAX_DUMMIES = 1_000_000


class DummyObservationWrapper(Layer):
    """Adds `size` standard normal numbers, which mean nothing, to the observation as `key`.

    An observation that is not a dict moves under `observation`.

    `seed` fixes the random draws.

    Specs: adds one unbounded vector.

    >>> from envkit.testing import fakes
    >>> DummyObservationWrapper(fakes.CountingEnvironment(), 5).reset().observation["dummy"].shape
    (5,)
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        size: int,
        key: str = "dummy",
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        count = whole_number(self, "size", size, 1, _MAX_DUMMIES)
        self._use(Dummy, count, key, seed=seed)
