"""OpenCV's and Pillow's resizing as weighted means along an axis, for any array library.

The pixels are gathered, not multiplied by a matrix. Accelerators multiply matrices at low
precision, and a matrix's zeros would spread one NaN or infinity over the whole image.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envkit._types import LeafValue, ResizeMethod
from envkit.specs.namespaces import Namespace

# XLA runs a sum that is written out some ten times faster, but a long one is slow to compile.
_MAX_UNROLLED = 32


class Taps(NamedTuple):
    """A row for each new pixel: the old pixels that it is a mean of, and their weights."""

    pixels: NDArray[Any]
    weights: NDArray[Any]

    def mean(self, xp: Namespace, value: LeafValue, axis: int) -> LeafValue:
        """The new pixels along `axis` of a float array."""
        before, after = value.shape[:axis], value.shape[axis + 1 :]
        weights = self.weights.T.reshape(self.weights.T.shape + (1,) * len(after))
        if len(weights) > _MAX_UNROLLED:
            taken = xp.take(value, self.pixels.T.ravel(), axis=axis)
            taken = taken.reshape((*before, *self.pixels.T.shape, *after))
            return xp.sum(taken * xp.constant(weights), axis=axis)
        first, *rest = (
            xp.take(value, pixels, axis=axis) * xp.constant(weight)
            for pixels, weight in zip(self.pixels.T, weights, strict=True)
        )
        return sum(rest, first)

    def astype(self, dtype: np.dtype[Any]) -> Taps:
        return self._replace(weights=self.weights.astype(dtype))


def resizing_taps(method: ResizeMethod, old: tuple[int, int], new: tuple[int, int]) -> list[Taps]:
    """The taps of the height and of the width."""
    rule = {"area": _area, "bilinear": _bilinear, "nearest": _nearest, "pillow": _pillow}[method]
    if method == "area" and (new[0] > old[0] or new[1] > old[1]):
        rule = _growing_area
    return [rule(*sides) for sides in zip(old, new, strict=True)]


def _nearest(old: int, new: int) -> Taps:
    return Taps(_starts(old, new)[:, None], np.ones((new, 1)))


def _bilinear(old: int, new: int) -> Taps:
    return _tent(old, new, radius=1)


def _pillow(old: int, new: int) -> Taps:
    return _tent(old, new, radius=max(old / new, 1))


def _area(old: int, new: int) -> Taps:
    # In units of 1 / new of an old pixel, every edge is a whole number.
    left = np.arange(new)[:, None] * old
    pixels = left // new + np.arange(math.ceil(old / new) + 1)
    overlap = np.minimum((pixels + 1) * new, left + old) - np.maximum(pixels * new, left)
    return _taps(old, pixels, overlap)


def _growing_area(old: int, new: int) -> Taps:
    """Once either side grows, OpenCV's "area" mixes just two pixels, even on one that shrinks."""
    starts = _starts(old, new)
    spill = np.maximum(np.arange(1, new + 1) - (starts + 1) * (new / old), 0) % 1
    return _taps(old, starts[:, None] + np.arange(2), np.stack([1 - spill, spill], 1))


def _starts(old: int, new: int) -> NDArray[Any]:
    """The old pixel in which each new one starts. OpenCV's two divisions decide the ties."""
    return (np.arange(new) * (1 / (new / old))).astype(int)


def _tent(old: int, new: int, radius: float) -> Taps:
    centres = (np.arange(new)[:, None] + 0.5) * (old / new) - 0.5
    pixels = np.floor(centres - radius).astype(int) + 1 + np.arange(math.ceil(2 * radius))
    return _taps(old, pixels, radius - np.abs(pixels - centres))


def _taps(old: int, pixels: NDArray[Any], weights: NDArray[Any]) -> Taps:
    """Keeps the positive weights that fall on the image, and makes each row sum to 1."""
    weights = np.where((pixels >= 0) & (pixels < old), np.maximum(weights, 0), 0)
    needed = weights.any(0)
    pixels, weights = pixels[:, needed], weights[:, needed]
    # Zero times infinity is NaN, so a row's idle taps share its heaviest pixel's weight.
    heaviest = np.take_along_axis(pixels, weights.argmax(1)[:, None], 1)
    pixels = np.where(weights > 0, pixels, heaviest)
    shared = pixels == heaviest
    weights = np.where(shared, (weights.max(1) / shared.sum(1))[:, None], weights)
    return Taps(pixels, weights / weights.sum(1, keepdims=True))
