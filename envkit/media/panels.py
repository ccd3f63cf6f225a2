"""Draws any observation, and the difference between two, as RGB arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.media.pictures import to_rgb
from envkit.specs.bounds import bounded_elements, bounds, is_numeric
from envkit.specs.images import image_axes
from envkit.specs.structure import Structure

_HEIGHT, _WIDTH, _MOST_BARS = 65, 64, 256


class Panels:
    """Shows an observation's largest grid or image, or else all its numbers as bars."""

    def __init__(self, spec: SpecTree) -> None:
        self._structure = Structure(spec)
        leaves = self._structure.leaves
        self._shown = [i for i, leaf in enumerate(leaves) if is_numeric(leaf) and all(leaf.shape)]
        if not self._shown:
            error = SpecError("there are no numbers to draw", "Play one that renders.")
            raise error.within("play", "observation")
        found = {index: image_axes(leaves[index]) for index in self._shown}
        grids = {index: axes for index, axes in found.items() if axes and min(axes.sides) > 1}
        self._axes = None
        if grids:
            self._shown = [max(grids, key=lambda index: math.prod(grids[index].sides))]
            self._axes = grids[self._shown[0]]
        # Without bounds, the scale is the largest magnitude seen so far.
        limits = [
            np.where(bounded_elements(leaves[i]), bounds(leaves[i], np.float64), 0)
            for i in self._shown
        ]
        self._low, self._high = (self._joined([pair[end] for pair in limits]) for end in (0, 1))

    def _joined(self, leaves: list[Any]) -> Any:
        if self._axes is None:
            return np.concatenate([np.ravel(leaf) for leaf in leaves])[:_MOST_BARS].astype(float)
        return np.asarray(leaves[0], float)

    def _numbers(self, observation: ValueTree) -> Any:
        leaves = self._structure.flatten(observation)
        numbers = np.nan_to_num(self._joined([leaves[i] for i in self._shown]), posinf=0, neginf=0)
        least, most = (numbers.min(), numbers.max()) if self._axes else (numbers, numbers)
        self._low, self._high = np.minimum(self._low, least), np.maximum(self._high, most)
        return numbers

    def _drawn(self, numbers: Any, low: Any) -> Any:
        if self._axes:
            return to_rgb((numbers - low) / np.maximum(self._high - self._low, 1e-12), self._axes)
        scale = np.maximum(np.maximum(self._high, -self._low), 1e-12)
        heights = np.rint(np.clip(numbers / scale, -1, 1) * (_HEIGHT // 2))
        level = (_HEIGHT // 2 - np.arange(_HEIGHT))[:, None]
        filled = (level >= np.minimum(heights, 0)) & (level <= np.maximum(heights, 0))
        width = max(_WIDTH // len(numbers), 2)
        filled = filled.repeat(width, 1) & (np.arange(width * len(numbers)) % width > 0)
        return to_rgb(filled.astype(float))

    def one(self, observation: ValueTree) -> Any:
        return self._drawn(self._numbers(observation), self._low)

    def compared(self, simulated: Any, real: Any) -> list[Any]:
        """Both pictures, and that of the absolute difference, on one scale."""
        ours, theirs = self._numbers(simulated), self._numbers(real)
        gap = np.abs(ours - theirs)
        return [self._drawn(ours, self._low), self._drawn(theirs, self._low), self._drawn(gap, 0)]
