"""The actions that the checker tries."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import NO_BOUND, bounds, default_value, is_numeric, nearest
from envkit.specs.kinds import OneHotArray
from envkit.specs.sampling import Sampler
from envkit.specs.structure import Structure, map_leaves

_CORNERS = 16


class Actions:
    """Valid actions of any spec. A leaf whose dtype cannot be drawn gets its default value."""

    def __init__(self, spec: SpecTree) -> None:
        self._spec, self._structure = spec, Structure(spec)
        self._samplers = [_sampler(leaf) for leaf in self._structure.leaves]

    def random(self, rng: np.random.Generator) -> ValueTree:
        return self._structure.unflatten([draw(rng) for draw in self._samplers])

    def corner(self, sides: Iterator[int]) -> ValueTree:
        """Each element at its minimum or its maximum, as the next of `sides` is 0 or 1."""

        def extreme(_: object, leaf: Any) -> ValueTree:
            if isinstance(leaf, OneHotArray):
                return np.roll(leaf.generate_value(), -next(sides))
            if not _has_corners(leaf):
                return default_value(leaf)
            low, high = bounds(leaf)
            chosen = np.where(np.fromiter(sides, int, low.size).reshape(leaf.shape), high, low)
            return np.where(np.abs(chosen.astype(float)) < NO_BOUND, chosen, nearest(leaf))[()]

        return map_leaves(extreme, self._spec)

    def special(self) -> Iterator[tuple[ValueTree, str, str]]:
        """The zero action and mixed corners, each with the kind and context of a crash on it."""
        for _ in range(2):
            yield nearest(self._spec), "action-at-zero", "step with the valid action nearest 0"
        size = sum(int(np.prod(x.shape)) for x in self._structure.leaves if _has_corners(x))
        patterns: list[Any] = [
            (0, 1),
            (1, 0),
            *np.random.default_rng(0).integers(2, size=(_CORNERS, 64)),
        ]
        if 2**size <= _CORNERS:
            patterns = [*itertools.product((0, 1), repeat=size)][1:-1]
        for pattern in patterns:
            context = "step with some of the action at its minimum and the rest at its maximum"
            yield self.corner(itertools.cycle(pattern)), "action-at-bound", context


def _has_corners(leaf: Any) -> bool:
    return isinstance(leaf, BoundedArray) and is_numeric(leaf)


def _sampler(leaf: Any) -> Any:
    try:
        return Sampler(leaf)
    except SpecError:
        return lambda _: leaf.generate_value()
