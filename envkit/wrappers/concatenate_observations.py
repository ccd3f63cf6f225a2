"""Joins an observation into one vector."""

from __future__ import annotations

from collections.abc import Mapping

import dm_env

from envkit import transforms
from envkit._declarations import overrides
from envkit._types import Keys, LeafValue, SpecTree, ValueTree
from envkit.core.acme import AcmeSubclassing, Setting
from envkit.core.layer import Layer, TransformWrapper
from envkit.errors import blaming
from envkit.specs.keys import chosen_paths
from envkit.specs.structure import Structure
from envkit.transforms.functions import Map
from envkit.transforms.shapes import ConcatInto
from envkit.transforms.stateful import Fields


class ConcatObservationWrapper(AcmeSubclassing, TransformWrapper):
    """Joins the observation's leaves into one vector named `state`, keys in sorted order.

    As in Acme, a subclass may use or replace `_convert_observation` and `_obs_names`.

    Specs: one leaf, with each element's own bounds, in the dtype that NumPy promotes to.
    With `into`, that leaf and the others.

    >>> from envkit.testing import fakes
    >>> env = ConcatObservationWrapper(fakes.CountingEnvironment())
    >>> env.reset().observation.tolist(), sorted(env.split([3, 7]))
    ([0, 0], ['episode', 'step'])
    >>> env = ConcatObservationWrapper(fakes.CountingEnvironment(), ["step"], into="state")
    >>> {key: leaf.shape for key, leaf in env.observation_spec().items()}
    {'episode': (), 'state': (1,)}

    Args:
        environment: The environment to wrap.
        name_filter: The parts to join: top-level keys, or paths such as `arm/angle`.
        keys: The same, by the name that the other wrappers have for it.
        into: Puts the vector under this key, and keeps the other leaves. Without, they go.
    """

    _obs_names = Setting("name_filter")
    _unsaved = {"_obs_names", "_into", "_joined", "_concat"}

    def __init__(
        self,
        environment: dm_env.Environment,
        name_filter: Keys = None,
        *,
        keys: Keys = None,
        into: str | None = None,
    ) -> None:
        Layer.__init__(self, environment)
        if name_filter is not None and keys is not None:
            raise TypeError(f"{type(self).__name__}: give name_filter or keys, and not both.")
        names, spec = keys if name_filter is None else name_filter, self._observation_spec
        if names is None and isinstance(spec, Mapping):
            names = [key for key, part in spec.items() if Structure(part).leaves] or None
        is_one = names is None or isinstance(names, (str, int))
        self._obs_names, self._into = names if is_one else list(names), into  # type: ignore[arg-type]
        self._rebuild_transform()

    def _rebuild_transform(self) -> None:
        self._use(Fields, observation=self._joining)

    def _joining(self, spec: SpecTree) -> transforms.Transform:
        self._joined: transforms.Transform
        if self._into is not None:
            self._joined = into = ConcatInto(spec, self._obs_names, self._into)
            self._concat = into.concat
        elif chosen_paths(spec, self._obs_names) == set(Structure(spec).paths):
            self._joined = self._concat = transforms.Concat(spec)
        else:
            chosen = transforms.Filter(spec, self._obs_names)
            self._concat = transforms.Concat(chosen.spec)
            self._joined = transforms.Chain(spec, chosen, self._concat)
        if overrides(self, ConcatObservationWrapper, "_convert_observation"):
            return Map(spec, self._convert_observation)
        return self._joined

    def _convert_observation(self, observation: ValueTree) -> ValueTree:
        """Acme's hook. As there, an override is called on samples to learn the spec."""
        return self._joined(observation)

    def split(self, vector: LeafValue) -> ValueTree:
        """Takes a `vector`, or many along leading axes, back to its named parts."""
        with blaming(self, "observation"):
            return self._concat.inverse(vector)
