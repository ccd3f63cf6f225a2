"""Rescales actions to [-1, 1]."""

from __future__ import annotations

import functools

import dm_env

from envkit import transforms
from envkit._arguments import reads_switches
from envkit.core.acme import AcmeSubclassing, Setting
from envkit.core.layer import TransformWrapper


class CanonicalSpecWrapper(AcmeSubclassing, TransformWrapper):
    """Makes bounded float actions [-1, 1], with -1 and 1 landing exactly on the inner bounds.

    An action a is sent as low + (a + 1) / 2 * (high - low).
    Integer leaves and unbounded elements pass through. With `clip`, an action outside its
    bounds is clipped to them; without, it is rescaled like any other.

    Specs: bounded float actions get the bounds -1 and 1.

    >>> import envkit
    >>> CanonicalSpecWrapper(envkit.load("gym:Pendulum-v1")).action_spec().maximum.item()
    1.0
    """

    _clip = Setting(lambda self: self._clips, "Give clip to super().__init__.")
    _action_spec = Setting(
        lambda self: self._environment.action_spec(), "Set the bounds in a wrapper beneath it."
    )

    @reads_switches
    def __init__(self, environment: dm_env.Environment, clip: bool = False) -> None:
        super().__init__(environment, action=functools.partial(transforms.Canonical, clip=clip))
        self._clips = clip
