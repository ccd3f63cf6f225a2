"""Transforms that map the bounds of a leaf to a standard range."""

from __future__ import annotations

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import reads_switches
from envkit._types import Keys, LeafValue, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import (
    bounded,
    bounded_elements,
    bounds,
    is_continuous,
    is_float,
    is_numeric,
    open_bounds,
)
from envkit.specs.casting import Caster
from envkit.specs.libraries import Library
from envkit.specs.structure import Path, Shape
from envkit.transforms.leafwise import LeafMap, LeafPlan, Leafwise, action_passes, read_as_float64
from envkit.transforms.selection import chosen_paths


class _Rescale:
    """Maps a leaf's bounded elements to [start, 1], in float64. The others pass through."""

    def __init__(self, path: Path, leaf: Array, start: float, clip: bool) -> None:
        low, high = self._bounds = open_bounds(leaf, np.float64)
        self._mask = mask = bounded_elements(leaf)
        self._clip = clip
        self._cast = Caster(leaf.dtype, path).cast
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
        self._only_clips = clip and bool((self._scale == 1).all() and not offset.any())
        read = read_as_float64(path, leaf)
        self.plan = LeafPlan(self.spec, LeafMap(read, self.apply), LeafMap(read, self.invert))

    def apply(self, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
        origin, span, low, high = map(xp.constant, (self._origin, self._span, *self._bounds))
        scaled = (value - origin) / span * self._width + self._start
        if not xp.is_wide:  # In float32, a value on its bound may land just past the new one.
            scaled = xp.where(
                (value >= low) & (value <= high), xp.clip(scaled, *self._outer), scaled
            )
        return xp.astype(xp.where(self._mask, scaled, value), self.spec.dtype)[()]

    def invert(self, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
        result = (
            value if self._only_clips else xp.add(xp.multiply(value, self._scale), self._offset)
        )
        low, high = self._bounds if xp.is_wide else xp.inward(*self._bounds)
        if self._clip:
            result = xp.clip(result, low, high)
        elif not (self._exact and xp.is_wide):
            least, most = map(xp.constant, self._outer)
            valid = (value >= least) & (value <= most)
            result = xp.where(valid, xp.clip(result, low, high), result)
        if self._is_wide:
            return result
        return self._cast(result if self._is_float else xp.round(result), xp)


class _Tanh:
    def __init__(self, path: Path, leaf: Array) -> None:
        self._rescale = _Rescale(path, leaf, -1.0, clip=True)
        self._mask = mask = bounded_elements(leaf)
        low, high = bounds(leaf)
        self.spec = Array(leaf.shape, leaf.dtype, leaf.name)
        if not mask.all():
            low, high = np.where(mask, -np.inf, low), np.where(mask, np.inf, high)
            self.spec = bounded(leaf.shape, leaf.dtype, low, high, leaf.name)
        read = read_as_float64(path, leaf)
        self.plan = LeafPlan(self.spec, LeafMap(read, self.apply), LeafMap(read, self.invert))

    def apply(self, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
        value = self._rescale.apply(value, lead, xp)
        with np.errstate(divide="ignore", invalid="ignore"):
            return xp.where(self._mask, xp.atanh(value), value)[()]

    def invert(self, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
        return self._rescale.invert(xp.where(self._mask, xp.tanh(value), value), lead, xp)


def _has_range(leaf: Array) -> bool:
    return is_continuous(leaf) and isinstance(leaf, BoundedArray)


class Canonical(Leafwise):
    """Maps bounded floats to [-1, 1]. The inverse takes -1 and 1 exactly to the bounds.

    Integer leaves and unbounded elements pass through. With `clip`, the inverse clips to the
    source's bounds.

    >>> Canonical(BoundedArray((), float, 2, 6)).inverse([-1, 0, 1]).tolist()
    [2.0, 4.0, 6.0]
    """

    @reads_switches
    def __init__(self, spec: SpecTree, clip: bool = False) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            if not _has_range(leaf):
                return action_passes(path, leaf)
            return _Rescale(path, leaf, -1.0, clip).plan

        super().__init__(spec, plan)


class Tanh(Leafwise):
    """Opens bounded floats to the whole line. The inverse squashes by tanh into the bounds."""

    def __init__(self, spec: SpecTree) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            if not _has_range(leaf):
                return action_passes(path, leaf)
            return _Tanh(path, leaf).plan

        super().__init__(spec, plan)


class _Clamp:
    def __init__(self, path: Path, leaf: Array) -> None:
        self._cast = Caster(leaf.dtype, path).cast
        self._low, self._high = bounds(leaf, np.float64)

    def compute(self, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
        low, high = xp.inward(self._low, self._high)
        return self._cast(xp.minimum(xp.maximum(value, low), high), xp)


class ClipToBounds(Leafwise):
    """Keeps the spec, and clips floats to their bounds in both directions."""

    def __init__(self, spec: SpecTree) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            if not _has_range(leaf):
                return action_passes(path, leaf)
            clamp = LeafMap(read_as_float64(path, leaf), _Clamp(path, leaf).compute)
            return LeafPlan(leaf, clamp, clamp)

        super().__init__(spec, plan)


class UnitScale(Leafwise):
    """Maps bounded elements to [0, 1] by (x - low) / (high - low).

    Integer leaves become float32. Unbounded elements pass through. `keys` chooses the leaves,
    each of which must then have bounds.
    """

    def __init__(self, spec: SpecTree, keys: Keys = None) -> None:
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
            return _Rescale(path, leaf, 0.0, clip=False).plan

        super().__init__(spec, plan)
        if not scaled:
            raise SpecError("no leaf has bounds to scale by", _NO_BOUNDS)


_NO_BOUNDS = "Give the spec bounds, or use NormalizeObservationWrapper."
