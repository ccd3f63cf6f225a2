"""Transforms that map the bounds of a leaf to a standard range."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit.errors import SpecError
from envkit.specs.bounds import (
    bounded,
    bounded_elements,
    bounds,
    is_continuous,
    is_float,
    is_numeric,
)
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Path, Shape
from envkit.transforms.base import LeafPlan, Leafwise
from envkit.transforms.selection import chosen_paths

# Bound once, since look-ups in the numpy module are slow.
_minimum, _maximum, _ndarray = np.minimum, np.maximum, np.ndarray
_WIDE = np.dtype(np.float64)


class _Rescale:
    """Maps a leaf's bounded elements to [start, 1], in float64. The others pass through."""

    def __init__(self, path: Path, leaf: Array, start: float, clip: bool) -> None:
        low, high = self._low, self._high = bounds(leaf, np.float64)
        self._mask = mask = bounded_elements(leaf)
        self._clip, self._shape = clip, leaf.shape
        self._source = LeafReader(leaf, path)
        self._wide = LeafReader(leaf, path, np.float64).read
        self._is_float = is_float(leaf)
        self._is_wide = leaf.dtype == np.float64
        self._outer = np.where(mask, start, low), np.where(mask, 1.0, high)
        dtype = leaf.dtype if self._is_float else np.float32
        self.spec = bounded(leaf.shape, dtype, *self._outer, leaf.name)

        low, high = np.where(mask, low, start), np.where(mask, high, 1.0)
        self._origin, self._start, self._width = low, start, 1.0 - start
        self._span = np.where(high > low, high - low, 1.0)
        scale = (high - low) / self._width
        offset = low - start * scale
        # Stretch by a rounding error until the ends reach the bounds; a clamp makes them exact.
        nudge = np.spacing(np.maximum(np.abs(low), np.abs(high)))
        while (short := (start * scale + offset > low) | (scale + offset < high)).any():
            scale = np.where(short, scale + nudge, scale)
        self._exact = bool(((start * scale + offset == low) & (scale + offset == high)).all())
        # With clipping, a fixed element needs no zero scale, which would make NaN of infinity.
        self._scale = np.asarray(np.where((scale == 0) & clip, 1.0, scale))
        self._offset = np.asarray(offset)

    def apply(self, value: Any, lead: Shape) -> Any:
        value = self._wide(value, lead)
        scaled = (value - self._origin) / self._span * self._width + self._start
        return np.where(self._mask, scaled, value).astype(self.spec.dtype)[()]

    def invert(self, value: Any, lead: Shape) -> Any:
        if (
            lead
            or type(value) is not _ndarray
            or value.dtype is not _WIDE
            or value.shape != self._shape
        ):
            value = self._wide(value, lead)
        result = value * self._scale
        result += self._offset
        if self._clip:
            result = _minimum(_maximum(result, self._low), self._high)
        elif not self._exact:
            valid = (value >= self._outer[0]) & (value <= self._outer[1])
            result = np.where(valid, np.minimum(np.maximum(result, self._low), self._high), result)
        if self._is_wide:
            return result
        return self._source.read(result if self._is_float else np.rint(result), lead)


class _Tanh:
    def __init__(self, path: Path, leaf: Array) -> None:
        self._rescale = _Rescale(path, leaf, -1.0, clip=True)
        self._wide = LeafReader(leaf, path, np.float64).read
        self._mask = mask = bounded_elements(leaf)
        low, high = bounds(leaf)
        self.spec = Array(leaf.shape, leaf.dtype, leaf.name)
        if not mask.all():
            low, high = np.where(mask, -np.inf, low), np.where(mask, np.inf, high)
            self.spec = bounded(leaf.shape, leaf.dtype, low, high, leaf.name)

    def apply(self, value: Any, lead: Shape) -> Any:
        value = self._rescale.apply(value, lead)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self._mask, np.arctanh(value), value)[()]

    def invert(self, value: Any, lead: Shape) -> Any:
        value = self._wide(value, lead)
        return self._rescale.invert(np.where(self._mask, np.tanh(value), value), lead)


def action_passes(path: Path, leaf: Array) -> LeafPlan:
    """The plan of an action leaf that keeps its spec, and is only read."""
    reader = LeafReader(leaf, path)
    return LeafPlan(leaf, reader.read, reader.read_action)


def _has_range(leaf: Array) -> bool:
    return is_continuous(leaf) and isinstance(leaf, BoundedArray)


class Canonical(Leafwise):
    """Maps bounded floats to [-1, 1]. The inverse takes -1 and 1 exactly to the bounds.

    Integer leaves and unbounded elements pass through. With `clip`, the inverse clips to the
    source's bounds.

    >>> Canonical(BoundedArray((), float, 2, 6)).inverse([-1, 0, 1]).tolist()
    [2.0, 4.0, 6.0]
    """

    def __init__(self, spec: Any, clip: bool = False) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            if not _has_range(leaf):
                return action_passes(path, leaf)
            rescale = _Rescale(path, leaf, -1.0, bool(clip))
            return LeafPlan(rescale.spec, rescale.apply, rescale.invert)

        super().__init__(spec, plan)


class Tanh(Leafwise):
    """Opens bounded floats to the whole line. The inverse squashes by tanh into the bounds."""

    def __init__(self, spec: Any) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            if not _has_range(leaf):
                return action_passes(path, leaf)
            tanh = _Tanh(path, leaf)
            return LeafPlan(tanh.spec, tanh.apply, tanh.invert)

        super().__init__(spec, plan)


class _Clamp:
    def __init__(self, path: Path, leaf: Array) -> None:
        self._reader = LeafReader(leaf, path)
        self._wide = LeafReader(leaf, path, np.float64).read
        self._low, self._high = bounds(leaf, np.float64)

    def __call__(self, value: Any, lead: Shape) -> Any:
        value = np.minimum(np.maximum(self._wide(value, lead), self._low), self._high)
        return self._reader.read(value, lead)


class ClipToBounds(Leafwise):
    """Keeps the spec, and clips floats to their bounds in both directions."""

    def __init__(self, spec: Any) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            if not _has_range(leaf):
                return action_passes(path, leaf)
            clamp = _Clamp(path, leaf)
            return LeafPlan(leaf, clamp, clamp)

        super().__init__(spec, plan)


class UnitScale(Leafwise):
    """Maps bounded elements to [0, 1] by (x - low) / (high - low).

    Integer leaves become float32. Unbounded elements pass through. `keys` chooses the leaves,
    each of which must then have bounds.
    """

    def __init__(self, spec: Any, keys: Iterable[Any] | None = None) -> None:
        chosen = chosen_paths(spec, keys)
        scaled = []

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            if path not in chosen:
                return None
            if not is_numeric(leaf) or not bounded_elements(leaf).any():
                if keys is None:
                    return None
                raise SpecError("has no bounds to scale by", _NO_BOUNDS, path)
            scaled.append(path)
            rescale = _Rescale(path, leaf, 0.0, clip=False)
            return LeafPlan(rescale.spec, rescale.apply, rescale.invert)

        super().__init__(spec, plan)
        if not scaled:
            raise SpecError("no leaf has bounds to scale by", _NO_BOUNDS)


_NO_BOUNDS = "Give the spec bounds, or use NormalizeObservationWrapper."
