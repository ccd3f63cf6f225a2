"""Stateless wrappers that change observations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dm_env

from envkit import transforms
from envkit._arguments import reads_switches
from envkit._types import Keys, SpecTree, ValueTree
from envkit.core.layer import TransformWrapper
from envkit.transforms.functions import Map
from envkit.transforms.selection import OnParts


class FlattenObservationWrapper(TransformWrapper):
    """Makes each leaf of the observation a vector, and keeps the structure.

    `keys` chooses the leaves.

    Specs: each leaf of the observation gets one axis.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> FlattenObservationWrapper(screen).reset().observation.shape
    (14400,)
    """

    def __init__(self, environment: dm_env.Environment, keys: Keys = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.Flatten(spec, keys))


class FilterObservationWrapper(TransformWrapper):
    """Keeps only `keys` of the observation: top-level keys, or paths such as `arm/angle`.

    Specs: the other leaves go. A part of a tuple becomes a dict.

    >>> from envkit.testing import fakes
    >>> list(FilterObservationWrapper(fakes.CountingEnvironment(), ["step"]).reset().observation)
    ['step']
    """

    def __init__(self, environment: dm_env.Environment, keys: Iterable[Any]) -> None:
        super().__init__(environment, observation=lambda spec: transforms.Filter(spec, keys))


class RenameObservationWrapper(TransformWrapper):
    """Renames top-level keys of the observation. `names` maps each old key to its new one.

    Specs: the same keys are renamed.

    >>> from envkit.testing import fakes
    >>> env = RenameObservationWrapper(fakes.CountingEnvironment(), {"step": "t"})
    >>> sorted(env.reset().observation)
    ['episode', 't']
    """

    def __init__(self, environment: dm_env.Environment, names: Mapping[Any, Any]) -> None:
        super().__init__(environment, observation=lambda spec: transforms.Rename(spec, names))


class ScaleObservationWrapper(TransformWrapper):
    """Maps bounded observations to [0, 1] by (x - low) / (high - low); integers to float32.

    Unbounded elements pass through. `keys` chooses the leaves.

    Specs: bounded elements get the bounds 0 and 1. Integers become float32.

    >>> import envkit
    >>> spec = ScaleObservationWrapper(envkit.load("gym:Pendulum-v1", seed=0)).observation_spec()
    >>> float(spec.minimum.min()), float(spec.maximum.max())
    (0.0, 1.0)
    """

    def __init__(self, environment: dm_env.Environment, keys: Keys = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.UnitScale(spec, keys))


class MapObservationWrapper(TransformWrapper):
    """Replaces each observation by `function(observation)`, cast to `spec`.

    One function serves all keys, all members of a batch and any pipeline, so it must keep no state.
    For that, write a `transforms.Stateful`. A `batched` function that mixes rows is refused.
    To run under `jax.jit`, the function must use only operators or JAX.

    Specs: the observation's is `spec`, or is inferred, with no bounds.

    >>> from envkit.testing import fakes
    >>> env = MapObservationWrapper(fakes.CountingEnvironment(), lambda o: o["step"] / 10)
    >>> env.observation_spec().dtype
    dtype('float64')

    Args:
        environment: The environment to wrap.
        function: From an observation to the new one.
        spec: The result's. By default, a copy of the function is called on a few samples to learn
            one, which has no bounds.
        keys: The parts to replace, each by `function(part)`. The others stay as they are.
        batched: Says that the function takes leading axes too, as `np.tanh` does. It is then
            called once for all of a batch's rows.
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        function: Callable[[ValueTree], ValueTree],
        spec: SpecTree = None,
        *,
        keys: Keys = None,
        batched: bool = False,
    ) -> None:
        def mapping(inner: SpecTree) -> transforms.Transform:
            return Map(inner, function, spec, batched=batched)

        on_parts = functools.partial(OnParts, keys=keys, transform=mapping)
        super().__init__(environment, observation=mapping if keys is None else on_parts)
