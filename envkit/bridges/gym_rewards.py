"""Vector rewards, which a source declares in `reward_space`, as MO-Gymnasium's tasks do."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._types import ValueTree
from envkit.core.walking import walk
from envkit.errors import SpecError
from envkit.specs.conversions.from_spaces import from_space
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import Constant, Shape, ValueFunction

_PACKAGES = ("gym", "gymnasium", "mo_gymnasium")
# Their wrappers that change a reward's values and keep its shape, and those that may change both.
_RESHAPING = {"RewardWrapper", "NormalizeReward", "LinearReward"}
_REVALUING = {"ClipReward", "MOClipReward", "MONormalizeReward", "MOMaxAndSkipObservation"}


def _is_vector(space: Any) -> bool:
    return math.prod(getattr(space, "shape", None) or ()) > 1


def _is_among(kind: type, names: set[str]) -> bool:
    return kind.__name__ in names and kind.__module__.partition(".")[0] in _PACKAGES


def _keeps_rewards(wrapper: Any) -> bool:
    home = next((kind for kind in type(wrapper).__mro__ if "step" in vars(kind)), object)
    return home.__module__.partition(".")[0] in _PACKAGES and home.__name__ not in _RESHAPING


def vector_reward_spec(source: Any) -> Array | None:
    """The spec of the source's rewards, if they are known to be vectors.

    A wrapper with a `step` of its own may add them up, and leave `reward_space` as it was beneath
    it. So a space counts only if every wrapper above it is known to keep the shape.
    """
    keeps_bounds = True
    for layer in walk(source, ["env"]):
        # Not `hasattr(layer, ...)`, which old wrappers would pass inwards.
        if "reward_space" in getattr(layer, "__dict__", ()) or hasattr(type(layer), "reward_space"):
            if not _is_vector(space := getattr(layer, "reward_space", None)):
                return None
            spec = from_space(space, "reward")
            return spec if keeps_bounds else Array(spec.shape, np.float64, "reward")
        if _is_among(type(layer), _REVALUING):
            keeps_bounds = False
        elif not _keeps_rewards(layer):
            return None
    return None


def explaining(read: ValueFunction, source: Any, spec: EnvironmentSpec) -> ValueFunction:
    """`read`; for a source that may pay several numbers, with a fix for the wrong shape."""
    if shape := spec.rewards.shape:
        fix = "If it pays one number, set env.reward_space = None before you wrap it."
    elif _is_vector(getattr(getattr(source, "unwrapped", source), "reward_space", None)):
        fix = (
            "If its wrappers keep the vector, set env.reward_space = env.unwrapped.reward_space "
            "before you wrap it."
        )
    elif isinstance(spec.actions, tuple):  # Only a step tells several agents from one with parts.
        fix = "If it pays each of several agents, put MultiAgentGymWrapper on the source."
    else:
        return read
    return _Explained(read, shape, fix).read


class _Explained(Constant):
    def __init__(self, read: ValueFunction, shape: Shape, fix: str) -> None:
        self._read, self._shape, self._fix = read, shape, fix

    def read(self, value: ValueTree, lead: Shape) -> ValueTree:
        try:
            return self._read(value, lead)
        except SpecError as error:
            if hasattr(value, "__len__") != bool(self._shape):
                error.fix = self._fix
            raise
