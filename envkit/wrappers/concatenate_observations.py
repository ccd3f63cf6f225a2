"""Joins an observation into one vector."""

from __future__ import annotations

from collections.abc import Mapping

import dm_env

from envkit import transforms
from envkit._types import Keys, LeafValue, SpecTree, ValueTree
from envkit.core.acme import AcmeSubclassing, Setting, SpecAttribute, overrides
from envkit.core.layer import TransformWrapper
from envkit.errors import blaming
from envkit.transforms.functions import Map


class ConcatObservationWrapper(AcmeSubclassing, TransformWrapper):
    """Joins the observation's leaves into one vector named `state`, keys in sorted order.

    `name_filter` chooses top-level keys, or paths such as `arm/angle`.

    Specs: one leaf, with each element's own bounds, in the dtype that NumPy promotes to.

    >>> from envkit.testing import fakes
    >>> env = ConcatObservationWrapper(fakes.CountingEnvironment())
    >>> env.reset().observation.tolist(), sorted(env.split([3, 7]))
    ([0, 0], ['episode', 'step'])
    """

    _unsaved = {"_concat", "_joined", "_joined_keys"}
    _observation_spec = SpecAttribute()
    _obs_names = Setting(
        lambda self: list(self._joined_keys), "Give name_filter to super().__init__."
    )

    def __init__(self, environment: dm_env.Environment, name_filter: Keys = None) -> None:
        def build(spec: SpecTree) -> transforms.Transform:
            chosen = None if name_filter is None else transforms.Filter(spec, name_filter)
            kept = spec if chosen is None else chosen.spec
            self._concat = concat = transforms.Concat(kept)
            self._joined = concat if chosen is None else transforms.Chain(spec, chosen, concat)
            keys = list(kept) if isinstance(kept, Mapping) else []
            self._joined_keys = (
                [k for k in name_filter if k in keys]
                if isinstance(name_filter, (list, tuple))
                else keys
            )
            if overrides(type(self), "_convert_observation"):
                return Map(spec, self._convert_observation)
            return self._joined

        super().__init__(environment, observation=build)

    def _convert_observation(self, observation: ValueTree) -> ValueTree:
        """Acme's hook. As there, an override is called on samples to learn the spec."""
        return self._joined.apply(observation, ())

    def split(self, vector: LeafValue) -> ValueTree:
        """Takes a vector, or many along leading axes, back to its named parts."""
        with blaming(self, "observation"):
            return self._concat.inverse(vector)
