"""Transforms that apply one monotonic function to every element."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import real_number
from envkit._types import LeafValue, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, is_float, is_numeric, open_bounds
from envkit.specs.casting import Caster
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.structure import Path, Shape
from envkit.transforms.leafwise import LeafMap, LeafPlan, Leafwise, read_as_float64

_Function = Callable[[Library, LeafValue], LeafValue]


class _Elementwise:
    """Takes float64, and gives the dtype of `target`."""

    def __init__(self, function: _Function, target: Array, path: Path) -> None:
        self._function = function
        self._cast = Caster(target.dtype, path).cast
        self._rounds = not is_float(target)

    def compute(self, value: LeafValue, lead: Shape, xp: Library) -> LeafValue:
        result = self._function(xp, value)
        return self._cast(xp.round(result) if self._rounds else result, xp)


def _map(function: _Function, source: Array, target: Array, path: Path) -> LeafMap:
    return LeafMap(read_as_float64(path, source), _Elementwise(function, target, path).compute)


def _plan(
    function: _Function, inverse: _Function | None, whole: bool, path: Path, leaf: Array
) -> LeafPlan:
    """The bounds go through the same function as the values, so the two cannot disagree."""
    if not is_numeric(leaf):
        raise SpecError(f"expected numbers, got dtype {leaf.dtype}", "Drop the leaf.", path)
    dtype = leaf.dtype if is_float(leaf) or whole else np.dtype(np.float64)
    with np.errstate(over="ignore"):
        ends = [function(NUMPY, bound) for bound in open_bounds(leaf, np.float64)]
    low, high = np.minimum(*ends), np.maximum(*ends)
    spec = bounded(leaf.shape, dtype, low, high, leaf.name)
    if not isinstance(leaf, BoundedArray) and np.isinf(low).all() and np.isinf(high).all():
        spec = Array(leaf.shape, dtype, leaf.name)
    return LeafPlan(
        spec,
        _map(function, leaf, spec, path),
        None if inverse is None else _map(inverse, spec, leaf, path),
    )


def _multiply(scale: float, xp: Library, value: LeafValue) -> LeafValue:
    return scale * value


def _divide(scale: float, xp: Library, value: LeafValue) -> LeafValue:
    return value / scale


def _sign(xp: Library, value: LeafValue) -> LeafValue:
    return xp.sign(value)


def _clip(low: float, high: float, xp: Library, value: LeafValue) -> LeafValue:
    return xp.minimum(xp.maximum(value, np.float64(low)), np.float64(high))


class Scale(Leafwise):
    """Multiplies by `scale`, which is not 0. Integer leaves become float64."""

    def __init__(self, spec: SpecTree, scale: float) -> None:
        scale = real_number(self, "scale", scale)
        if scale == 0:
            raise ValueError("Scale: scale must not be 0; to silence a value, clip it to [0, 0].")
        multiply, divide = functools.partial(_multiply, scale), functools.partial(_divide, scale)
        super().__init__(spec, functools.partial(_plan, multiply, divide, False))


class Clip(Leafwise):
    """Clips to [minimum, maximum]. Integer leaves become float64."""

    def __init__(self, spec: SpecTree, minimum: float = -1.0, maximum: float = 1.0) -> None:
        minimum = real_number(self, "minimum", minimum, finite=False)
        maximum = real_number(self, "maximum", maximum, minimum, finite=False)
        clip = functools.partial(_clip, minimum, maximum)
        super().__init__(spec, functools.partial(_plan, clip, None, False))


class Sign(Leafwise):
    """Keeps only the sign: -1, 0 or 1, in the same dtype."""

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(spec, functools.partial(_plan, _sign, None, True))
