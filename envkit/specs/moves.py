"""Acme's Atari and OpenSpiel actions: a list of one move, which its users write in several ways."""

from __future__ import annotations

import numpy as np
from dm_env.specs import DiscreteArray

from envkit._types import SpecTree, ValueTree
from envkit.specs.structure import Constant, Shape, ValueFunction


def _is_list_of_one(spec: SpecTree) -> bool:
    return type(spec) is list and len(spec) == 1 and isinstance(spec[0], DiscreteArray)


def one_move(spec: SpecTree, action: ValueTree) -> ValueTree:
    """`[3]`, `array([3])` or `[array([3])]` in the form of `spec`, if that is one discrete move.

    Any other action, or one for any other spec, comes back as it is, for a reader to judge.
    """
    is_list = _is_list_of_one(spec)
    if not (is_list or isinstance(spec, DiscreteArray)):
        return action
    is_listed = isinstance(action, (list, tuple)) and len(action) == 1
    move = action[0] if is_listed else action
    is_array = isinstance(move, (list, tuple)) or getattr(move, "shape", None) == (1,)
    if is_array and len(move) == 1:
        move = np.asarray(move)[0]
    elif not is_listed:
        return action
    return [move] if is_list else move


def taking_one_move(spec: SpecTree, function: ValueFunction) -> ValueFunction:
    """`function`, which takes actions of `spec`; after `one_move`, if that is a list of one."""
    return _Loosened(spec, function).call if _is_list_of_one(spec) else function


class _Loosened(Constant):
    def __init__(self, spec: SpecTree, function: ValueFunction) -> None:
        self._spec, self._function = list(spec), function

    def call(self, action: ValueTree, lead: Shape = ()) -> ValueTree:
        return self._function(action if lead else one_move(self._spec, action), lead)
