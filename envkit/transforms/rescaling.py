"""Transforms that map the bounds of a leaf to a standard range."""

from __future__ import annotations

from typing import Any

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
from envkit.specs.namespaces import NUMPY, namespace
from envkit.specs.reading import caster
from envkit.specs.structure import Path, Shape
from envkit.transforms.leafwise import LeafPlan, Leafwise

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_NO_BOUNDS = "Give the spec bounds, or use NormalizeObservationWrapper."


class _Rescale:
    """Maps a leaf's bounded elements to [start, 1]. The others pass through."""

    def __init__(self, path: Path, leaf: Array, start: float, clip: bool) -> None:
        self._bounds = low, high = open_bounds(leaf, np.float64)
        self._is_bounded = is_bounded = bounded_elements(leaf)
        self._new_bounds = np.where(is_bounded, start, low), np.where(is_bounded, 1.0, high)
        self._clips, self._rounds, self._cast = clip, not is_float(leaf), caster(leaf, path)
        dtype = leaf.dtype if is_float(leaf) else np.float32
        self.spec = bounded(leaf.shape, dtype, *self._new_bounds, leaf.name)

        low, high = np.where(is_bounded, low, start), np.where(is_bounded, high, 1.0)
        span = np.where(high > low, high - low, 1.0)
        # Neither way needs a cast if float32 holds all its terms.
        is_single = leaf.dtype == np.float32 and (span < 1e30).all()
        self._dtype = _FLOAT32 if is_single else _FLOAT64
        self._origin, self._start = low.astype(self._dtype), start
        # Rounded as the upper bound's own offset is, so that it lands on 1.
        self._span = np.asarray(span / (1.0 - start), self._dtype)
        self._passes_some = not is_bounded.all()
        self._needs_casts = leaf.dtype != self._dtype
        self._limits = open_bounds(leaf, self._dtype)
        low, high = low.astype(self._dtype), high.astype(self._dtype)
        scale, self._offset = _line_through(start, low, high)
        self._is_centred = not self._offset.any()
        self._lands_exactly = bool(
            ((start * scale + self._offset == low) & (scale + self._offset == high)).all()
        )
        # With clipping, a fixed element needs no zero scale, which would make NaN of infinity.
        self._scale = np.where((scale == 0) & clip, 1, scale).astype(self._dtype)
        self.plan = LeafPlan(self.spec, self.apply, self.invert)

    def apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        value = xp.astype(value, self._dtype)
        scaled = xp.subtract(value, self._origin)
        scaled /= xp.constant(self._span)
        if self._start:
            scaled += self._start
        if xp is not NUMPY:  # A compiler may divide inexactly, and land just past the new bound.
            scaled = _clipped_if_valid(scaled, self._new_bounds, value, self._bounds)
        if self._passes_some:
            scaled = xp.where(self._is_bounded, scaled, value)[()]
        return xp.astype(scaled, self.spec.dtype)

    def invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        value = xp.astype(value, self._dtype) if self._needs_casts else value
        result = xp.multiply(value, self._scale)
        result = result if self._is_centred else xp.add(result, self._offset)
        low, high = self._limits if xp.is_wide else xp.inward(*self._limits)
        if self._clips:
            result = xp.clip(result, low, high)
        elif not (self._lands_exactly and xp.is_wide):
            result = _clipped_if_valid(result, (low, high), value, self._new_bounds)
        if not self._needs_casts:
            return result
        return self._cast(xp.round(result) if self._rounds else result, lead)


def _line_through(start: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The scale and the offset that take `start` to `low` and 1 to `high`, or just past them."""
    start = low.dtype.type(start)
    scale = (high - low) / low.dtype.type(1 - start)
    offset = low - start * scale
    # Stretch by a rounding error until the ends reach the bounds; a clamp makes them exact.
    nudge = np.spacing(np.maximum(np.abs(low), np.abs(high)))
    while (short := (start * scale + offset > low) | (scale + offset < high)).any():
        # Doubled, since a nudge that is too small for the scale would round away for ever.
        scale, nudge = np.where(short, scale + nudge, scale), 2 * nudge
    return scale, np.asarray(offset)


def _clipped_if_valid(result: LeafValue, limits: Any, value: LeafValue, valid: Any) -> LeafValue:
    """Clamps the rounding error of results whose `value` lay within the bounds `valid`."""
    xp = namespace(result)
    is_valid = (value >= xp.constant(valid[0])) & (value <= xp.constant(valid[1]))
    return xp.where(is_valid, xp.clip(result, *limits), result)


class _Tanh:
    def __init__(self, path: Path, leaf: Array) -> None:
        self._rescale = _Rescale(path, leaf, -1.0, clip=True)
        self._is_bounded = is_bounded = bounded_elements(leaf)
        low, high = bounds(leaf)
        spec = Array(leaf.shape, leaf.dtype, leaf.name)
        if not is_bounded.all():
            low, high = np.where(is_bounded, -np.inf, low), np.where(is_bounded, np.inf, high)
            spec = bounded(leaf.shape, leaf.dtype, low, high, leaf.name)
        self.plan = LeafPlan(spec, self.apply, self.invert)

    def apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp, value = namespace(value), self._rescale.apply(value, lead)
        with np.errstate(divide="ignore", invalid="ignore"):
            return xp.where(self._is_bounded, xp.atanh(value), value)[()]

    def invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        return self._rescale.invert(xp.where(self._is_bounded, xp.tanh(value), value), lead)


def _has_range(leaf: Array) -> bool:
    return is_continuous(leaf) and isinstance(leaf, BoundedArray)


class Canonical(Leafwise):
    """Maps bounded floats to [-1, 1]. The inverse takes -1 and 1 exactly to the bounds.

    Integer leaves and unbounded elements of `spec` pass through. With `clip`, the inverse clips to
    the source's bounds.

    >>> Canonical(BoundedArray((), float, 2, 6)).inverse([-1, 0, 1]).tolist()
    [2.0, 4.0, 6.0]
    """

    @reads_switches
    def __init__(self, spec: SpecTree, clip: bool = False) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            return _Rescale(path, leaf, -1.0, clip).plan if _has_range(leaf) else None

        super().__init__(spec, plan)


class Tanh(Leafwise):
    """Opens the bounded floats of `spec` to the whole line. The inverse squashes by tanh."""

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(spec, lambda path, x: _Tanh(path, x).plan if _has_range(x) else None)


class _Clamp:
    def __init__(self, leaf: Array) -> None:
        self._bounds = bounds(leaf)
        self.plan = LeafPlan(leaf, self.apply, self.apply)

    def apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        return xp.clip(value, *xp.inward(*self._bounds))


class ClipToBounds(Leafwise):
    """Keeps `spec`, and clips floats to their bounds in both directions."""

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(spec, lambda _, leaf: _Clamp(leaf).plan if _has_range(leaf) else None)


class UnitScale(Leafwise):
    """Maps bounded elements to [0, 1] by (x - low) / (high - low).

    Integer leaves become float32. Unbounded elements pass through. `keys` chooses the leaves of
    `spec`, each of which must then have bounds.
    """

    def __init__(self, spec: SpecTree, keys: Keys = None) -> None:
        scaled = []

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            if not is_numeric(leaf) or not bounded_elements(leaf).any():
                if keys is None:
                    return None
                raise SpecError("has no bounds to scale by", _NO_BOUNDS, path)
            scaled.append(path)
            return _Rescale(path, leaf, 0.0, clip=False).plan

        super().__init__(spec, plan, keys)
        if not scaled:
            raise SpecError("no leaf has bounds to scale by", _NO_BOUNDS)
