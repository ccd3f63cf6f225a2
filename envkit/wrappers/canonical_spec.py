"""Rescales actions to [-1, 1]."""

from __future__ import annotations

import functools

import dm_env

from envkit import transforms
from envkit._arguments import reads_switches
from envkit._types import SpecTree
from envkit.core.acme import AcmeSubclassing, Setting
from envkit.core.layer import Layer, TransformWrapper
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import copy_spec
from envkit.transforms.stateful import Fields


class CanonicalSpecWrapper(AcmeSubclassing, TransformWrapper, init_is_optional=True):
    """Makes bounded float actions [-1, 1], with -1 and 1 landing exactly on the inner bounds.

    An action a is sent as low + (a + 1) / 2 * (high - low).
    Integer leaves and unbounded elements pass through. With `clip`, an action outside its
    bounds is clipped to them; without, it is rescaled like any other.

    As in Acme, a subclass may use or replace `_clip` and `_action_spec`.

    Specs: bounded float actions get the bounds -1 and 1.

    >>> import envkit
    >>> CanonicalSpecWrapper(envkit.load("gym:Pendulum-v1")).action_spec().maximum.item()
    1.0
    """

    # As in Acme, `_action_spec` is the inner one.
    _clip, _action_spec = Setting("clip"), Setting("action_spec")
    _spec_names = ("_observation_spec", "_canonical_spec", "_reward_spec", "_discount_spec")
    _unsaved = {"_clip", "_canonical_spec"}
    _only_transforms = True  # Declared again, since overriding `action_spec` voids it.
    _canonical_spec: SpecTree

    @reads_switches
    def __init__(self, environment: dm_env.Environment, clip: bool = False) -> None:
        Layer.__init__(self, environment)  # The transform is built below, from Acme's attributes.
        self._action_spec, self._clip = self._environment.action_spec(), clip
        self._rebuild_transform()

    def action_spec(self) -> SpecTree:
        return copy_spec(self._canonical_spec)

    def _rebuild_transform(self) -> None:
        self._use(Fields, action=functools.partial(transforms.Canonical, clip=self._clip))

    def _source_specs(self) -> EnvironmentSpec:
        inner = super()._source_specs()
        return inner._replace(actions=vars(self).get("_action_spec", inner.actions))
