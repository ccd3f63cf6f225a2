"""Copies of infos, and of other trees that a source may write to again."""

from __future__ import annotations

import collections
import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from envkit.specs.structure import is_namedtuple

_FLAT = (np.ndarray, set, bytearray)
_NUMBERS = (np.dtype(code).type for code in "?bBhHiIlLqQefd")
_ATOMS = frozenset({type(None), bool, int, float, str, *_NUMBERS})
_NESTED = (dict, list, collections.deque)


def copied_info(info: Any) -> Any:
    """An info of the caller's own. None is an empty one."""
    if type(info) is dict and (not info or _ATOMS.issuperset(map(type, info.values()))):
        return info.copy()
    return copied(dict(info) if isinstance(info, Mapping) else {} if info is None else info, {})


def deep_copied_info(info: Mapping[Any, Any]) -> dict[Any, Any]:
    """An info that shares no object with `info`. Numbers skip `deepcopy`, which is slow on them."""
    own = dict(info)
    if own and not _ATOMS.issuperset(map(type, own.values())):
        memo: dict[int, Any] = {}
        own.update({k: copy.deepcopy(x, memo) for k, x in own.items() if type(x) not in _ATOMS})
    return own


def copied(value: Any, memo: dict[int, Any]) -> Any:
    """New containers and arrays, at any depth. Other objects may be live ones, and stay."""
    if type(value) in _ATOMS:
        return value
    if isinstance(value, _FLAT):
        return value.copy()
    if type(value) is tuple:
        return tuple(copied(item, memo) for item in value)
    if is_namedtuple(value):
        return value._make(copied(item, memo) for item in value)
    if not isinstance(value, _NESTED):
        return value
    if id(value) not in memo:
        memo[id(value)] = twin = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (part := copied(item, memo)) is not item:
                twin[key] = part
    return memo[id(value)]
