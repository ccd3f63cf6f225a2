"""Stateless wrappers that change observations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import dm_env

from envkit import transforms
from envkit.wrappers.transforming import TransformWrapper


class ConcatObservationWrapper(TransformWrapper):
    """Joins the observation's leaves into one vector named `state`, keys in sorted order.

    `name_filter` chooses top-level keys, or paths such as `arm/angle`.

    >>> from envkit.testing import fakes
    >>> env = ConcatObservationWrapper(fakes.CountingEnvironment())
    >>> env.reset().observation.tolist(), sorted(env.split([3, 7]))
    ([0, 0], ['episode', 'step'])
    """

    _constants = TransformWrapper._constants | {"_concat"}

    def __init__(
        self, environment: dm_env.Environment, name_filter: Iterable[Any] | None = None
    ) -> None:
        def build(spec: Any) -> transforms.Transform:
            if name_filter is None:
                self._concat = transforms.Concat(spec)
                return self._concat
            chosen = transforms.Filter(spec, name_filter)
            self._concat = transforms.Concat(chosen.spec)
            return transforms.Chain(spec, chosen, self._concat)

        super().__init__(environment, observation=build)

    def split(self, vector: Any) -> Any:
        """Takes a vector, or many along leading axes, back to its named parts."""
        return self._named("observation", self._concat.inverse, vector)


class FlattenObservationWrapper(TransformWrapper):
    """Makes each leaf of the observation a vector, and keeps the structure."""

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, observation=transforms.Flatten)


class ExpandScalarObservationShapesWrapper(TransformWrapper):
    """Gives each scalar leaf of the observation the shape `(1,)`."""

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, observation=transforms.ExpandScalars)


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

    def __init__(self, environment: dm_env.Environment, keys: Iterable[Any] | None = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.UnitScale(spec, keys))
