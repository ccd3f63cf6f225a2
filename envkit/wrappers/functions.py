"""A user's function as a wrapper, in one line."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dm_env

from envkit.transforms import Map
from envkit.wrappers.transforming import TransformWrapper


class MapObservationWrapper(TransformWrapper):
    """Replaces each observation by `function(observation)`, cast to `spec`.

    Without `spec`, the function is called on a few samples to learn one, which has no bounds.

    >>> from envkit.testing import fakes
    >>> env = MapObservationWrapper(fakes.CountingEnvironment(), lambda o: o["step"] / 10)
    >>> env.observation_spec().dtype
    dtype('float64')
    """

    def __init__(
        self, environment: dm_env.Environment, function: Callable[[Any], Any], spec: Any = None
    ) -> None:
        super().__init__(environment, observation=lambda inner: Map(inner, function, spec))


class MapRewardWrapper(TransformWrapper):
    """Replaces each reward by `function(reward)`. `spec` is as for `MapObservationWrapper`."""

    def __init__(
        self, environment: dm_env.Environment, function: Callable[[Any], Any], spec: Any = None
    ) -> None:
        super().__init__(environment, reward=lambda inner: Map(inner, function, spec))


class MapActionWrapper(TransformWrapper):
    """Sends `function(action)` to the environment, cast to its action spec.

    `spec` describes the actions that the function takes; by default, the inner ones.
    """

    def __init__(
        self, environment: dm_env.Environment, function: Callable[[Any], Any], spec: Any = None
    ) -> None:
        super().__init__(environment, action=lambda inner: Map(inner, None, spec, function))
