"""Maps what trainers ask a source, `compute_reward` and `action_masks`, through the layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit._types import LeafValue
from envkit.core.bridge import Bridge
from envkit.core.extraction import parts_of, steps_in_time
from envkit.core.wrapper import EnvironmentWrapper, keeps_values
from envkit.errors import UnsupportedError
from envkit.specs.bounds import bounds, is_integer
from envkit.specs.comparison import equal
from envkit.specs.environment import FIELDS
from envkit.specs.kinds import OneHotArray
from envkit.specs.sampling import sample
from envkit.transforms.base import Transform, function_of
from envkit.transforms.casting import Cast
from envkit.transforms.stateful import Fields

_Map = Callable[[Any], Any]


def changes_to(layer: Any, field: str) -> list[Transform] | None:
    """The transforms by which a layer does more than cast a field; None if it has other ways."""
    if (
        isinstance(layer, Bridge)
        or keeps_values(layer)
        or not isinstance(layer, EnvironmentWrapper)
    ):
        return []
    if (parts := parts_of(layer)) is None:
        # A layer that drives its source may repeat or add actions, which keep their meaning.
        keeps = field == "action" and equal(layer.action_spec(), layer.environment.action_spec())
        return [] if keeps or steps_in_time(layer) else None
    found = []
    for transform in (part.link.transform for part in parts):
        if isinstance(transform, Fields):
            found.append(transform.transforms[FIELDS.index(field)])
        elif field in transform.changes:
            return None
    way: Any = "invert" if field == "action" else "apply"
    return [item for item in found if function_of(item, way) and not isinstance(item, Cast)]


def _keeps_goals(transform: Transform) -> bool:
    """Tries it on a sample."""
    if not (isinstance(transform.source_spec, dict) and isinstance(transform.spec, dict)):
        return False
    before = sample(transform.source_spec, 0)
    after, goals = transform(before), ("achieved_goal", "desired_goal")
    return all(key in after and np.array_equal(after[key], before.get(key, ())) for key in goals)


def _reward_maps(layer: Any) -> list[_Map] | None:
    observations = changes_to(layer, "observation")
    if observations is None or not all(map(_keeps_goals, observations)):
        return None
    rewards: Any = changes_to(layer, "reward")
    return rewards


def _mapped_mask(transform: Transform, mask: Any) -> LeafValue:
    """An action is allowed if every element of the source's action that it stands for is."""
    outer, (low, high) = transform.spec, map(np.ravel, bounds(transform.source_spec))
    if isinstance(outer, OneHotArray):
        actions: LeafValue = np.eye(outer.num_values, dtype=outer.dtype)
    else:
        actions = np.arange(int(outer.minimum), int(outer.maximum) + 1, dtype=outer.dtype)
    counts = high.astype(int) - low + 1
    places = transform.inverse(actions).reshape(len(actions), -1) - low + np.cumsum(counts) - counts
    return np.hstack(mask).reshape(counts.sum())[places].all(axis=1)


def _is_discrete(spec: Any) -> bool:
    return isinstance(spec, BoundedArray) and is_integer(spec)


def _mask_maps(layer: Any) -> list[_Map] | None:
    transforms = changes_to(layer, "action")
    for item in transforms or ():
        is_one = isinstance(item.spec, OneHotArray) or (
            _is_discrete(item.spec) and not item.spec.shape
        )
        if not (is_one and _is_discrete(item.source_spec)):
            return None
    return None if transforms is None else [functools.partial(_mapped_mask, x) for x in transforms]


_MAPS = {"compute_reward": _reward_maps, "action_masks": _mask_maps}


def as_seen_through(layers: Iterable[Any], name: str) -> _Map:
    """What makes the attribute `name`, or its result, true above `layers`, outermost first.

    Raises:
        UnsupportedError: One of the layers changes values in a way that cannot be followed.
    """
    maps: list[_Map] = []
    for layer in layers if name in _MAPS else ():
        if (own := _MAPS[name](layer)) is None:
            raise UnsupportedError(
                f"The source's {name} cannot be mapped through {type(layer).__name__}, and would "
                f"not agree with step. Leave that layer out, or give it its own {name}."
            )
        maps[:0] = own

    def mapped(answer: Any) -> Any:
        if maps and callable(answer):
            return lambda *args, **kwargs: mapped(answer(*args, **kwargs))
        for function in maps:
            answer = function(answer)
        return answer

    return mapped
