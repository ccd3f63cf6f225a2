"""Draws any observation, and the difference between two, as RGB arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit.errors import SpecError
from envkit.specs.bounds import bounded_elements, bounds, is_numeric
from envkit.specs.structure import Structure

_HEIGHT, _WIDTH, _MOST_BARS, _MOST_CHANNELS = 65, 64, 256, 4


def _rgb(levels: Any) -> Any:
    pixels = np.rint(np.clip(np.nan_to_num(levels), 0, 1) * 255).astype(np.uint8)
    if pixels.ndim == 3 and pixels.shape[2] == 3:
        return pixels
    # Of a stack of frames, the newest.
    return (pixels if pixels.ndim == 2 else pixels[..., -1])[..., None].repeat(3, -1)


def _channels_last(image: Any) -> Any:
    if image.ndim == 3 and image.shape[0] <= _MOST_CHANNELS < min(image.shape[1:]):
        return image.transpose(1, 2, 0)
    return image


class Pictures:
    """Shows an observation's largest grid or image, or else all its numbers as bars."""

    def __init__(self, spec: Any) -> None:
        self._structure = Structure(spec)
        leaves = self._structure.leaves
        self._shown = [i for i, leaf in enumerate(leaves) if is_numeric(leaf) and all(leaf.shape)]
        if not self._shown:
            error = SpecError("there are no numbers to draw", "Play one that renders.")
            raise error.within("play", "observation")
        sides = {
            i: _channels_last(np.broadcast_to(0, leaves[i].shape)).shape[:2] for i in self._shown
        }
        grids = [i for i in self._shown if len(sides[i]) > 1 and min(sides[i]) > 1]
        self._is_grid = bool(grids)
        if grids:
            self._shown = [max(grids, key=lambda i: np.prod(sides[i]))]
        # Without bounds, the scale is the largest magnitude seen so far.
        limits = [
            np.where(bounded_elements(leaves[i]), bounds(leaves[i], np.float64), 0)
            for i in self._shown
        ]
        self._low, self._high = (self._joined([pair[end] for pair in limits]) for end in (0, 1))

    def _joined(self, leaves: list[Any]) -> Any:
        if not self._is_grid:
            return np.concatenate([np.ravel(leaf) for leaf in leaves])[:_MOST_BARS].astype(float)
        grid = np.asarray(leaves[0], float)
        while grid.ndim > 3:
            grid = grid[..., -1]
        return _channels_last(grid)

    def _numbers(self, observation: Any) -> Any:
        leaves = self._structure.flatten(observation)
        numbers = np.nan_to_num(self._joined([leaves[i] for i in self._shown]), posinf=0, neginf=0)
        least, most = (numbers.min(), numbers.max()) if self._is_grid else (numbers, numbers)
        self._low, self._high = np.minimum(self._low, least), np.maximum(self._high, most)
        return numbers

    def _drawn(self, numbers: Any, low: Any) -> Any:
        if self._is_grid:
            return _rgb((numbers - low) / np.maximum(self._high - self._low, 1e-12))
        scale = np.maximum(np.maximum(self._high, -self._low), 1e-12)
        heights = np.rint(np.clip(numbers / scale, -1, 1) * (_HEIGHT // 2))
        level = (_HEIGHT // 2 - np.arange(_HEIGHT))[:, None]
        filled = (level >= np.minimum(heights, 0)) & (level <= np.maximum(heights, 0))
        width = max(_WIDTH // len(numbers), 2)
        filled = filled.repeat(width, 1) & (np.arange(width * len(numbers)) % width > 0)
        return _rgb(filled.astype(float))

    def one(self, observation: Any) -> Any:
        return self._drawn(self._numbers(observation), self._low)

    def compared(self, simulated: Any, real: Any) -> list[Any]:
        """Both pictures, and that of the absolute difference, on one scale."""
        ours, theirs = self._numbers(simulated), self._numbers(real)
        gap = np.abs(ours - theirs)
        return [self._drawn(ours, self._low), self._drawn(theirs, self._low), self._drawn(gap, 0)]
