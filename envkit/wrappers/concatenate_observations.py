"""Joins an observation into one vector."""

from __future__ import annotations

import dm_env

from envkit import transforms
from envkit._types import Keys, LeafValue, SpecTree, ValueTree
from envkit.core.layer import TransformWrapper
from envkit.errors import blaming


class ConcatObservationWrapper(TransformWrapper):
    """Joins the observation's leaves into one vector named `state`, keys in sorted order.

    `name_filter` chooses top-level keys, or paths such as `arm/angle`.

    >>> from envkit.testing import fakes
    >>> env = ConcatObservationWrapper(fakes.CountingEnvironment())
    >>> env.reset().observation.tolist(), sorted(env.split([3, 7]))
    ([0, 0], ['episode', 'step'])
    """

    _unsaved = {"_concat"}

    def __init__(self, environment: dm_env.Environment, name_filter: Keys = None) -> None:
        def build(spec: SpecTree) -> transforms.Transform:
            if name_filter is None:
                self._concat = transforms.Concat(spec)
                return self._concat
            chosen = transforms.Filter(spec, name_filter)
            self._concat = transforms.Concat(chosen.spec)
            return transforms.Chain(spec, chosen, self._concat)

        super().__init__(environment, observation=build)

    def split(self, vector: LeafValue) -> ValueTree:
        """Takes a vector, or many along leading axes, back to its named parts."""
        with blaming(self, "observation"):
            return self._concat.inverse(vector)
