"""Stateless wrappers that change observations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dm_env

from envkit import transforms
from envkit._types import Keys, SpecTree, ValueTree
from envkit.core.layer import TransformWrapper
from envkit.transforms.functions import Map


class FlattenObservationWrapper(TransformWrapper):
    """Makes each leaf of the observation a vector, and keeps the structure."""

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, observation=transforms.Flatten)


class FilterObservationWrapper(TransformWrapper):
    """Keeps only `keys` of the observation: top-level keys, or paths such as `arm/angle`."""

    def __init__(self, environment: dm_env.Environment, keys: Iterable[Any]) -> None:
        super().__init__(environment, observation=lambda spec: transforms.Filter(spec, keys))


class RenameObservationWrapper(TransformWrapper):
    """Renames top-level keys of the observation, by a mapping from old to new."""

    def __init__(self, environment: dm_env.Environment, names: Mapping[Any, Any]) -> None:
        super().__init__(environment, observation=lambda spec: transforms.Rename(spec, names))


class ScaleObservationWrapper(TransformWrapper):
    """Maps bounded observations to [0, 1] by (x - low) / (high - low); integers to float32.

    Unbounded elements pass through. `keys` chooses the leaves.
    """

    def __init__(self, environment: dm_env.Environment, keys: Keys = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.UnitScale(spec, keys))


class MapObservationWrapper(TransformWrapper):
    """Replaces each observation by `function(observation)`, cast to `spec`.

    Without `spec`, the function is called on a few samples to learn one, which has no bounds.

    >>> from envkit.testing import fakes
    >>> env = MapObservationWrapper(fakes.CountingEnvironment(), lambda o: o["step"] / 10)
    >>> env.observation_spec().dtype
    dtype('float64')
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        function: Callable[[ValueTree], ValueTree],
        spec: SpecTree = None,
    ) -> None:
        super().__init__(environment, observation=lambda inner: Map(inner, function, spec))
