"""A user's own function as a transform."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, StringArray

from envkit._types import LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import is_float, is_numeric
from envkit.specs.copying import OwnFunction
from envkit.specs.images import keeping_axes
from envkit.specs.libraries import Library, to_numpy, untraceable
from envkit.specs.reading import Reader
from envkit.specs.sampling import Sampler
from envkit.specs.structure import Shape, Structure, is_namedtuple, mapping_like
from envkit.transforms.base import Transform

_Function = Callable[[Any], Any]
_SAMPLES = 16
_GIVE_SPEC = "Give the result's spec as `spec`."


def _leaf_spec(value: LeafValue) -> Array:
    if isinstance(value, (str, bytes)):
        return StringArray((), type(value))
    array = np.asarray(value)
    if array.dtype == object and array.size and isinstance(array.flat[0], (str, bytes)):
        return StringArray(array.shape, type(array.flat[0]))
    leaf = Array(array.shape, array.dtype)
    if not is_numeric(leaf):
        raise SpecError(f"no spec describes {value!r:.60}", "Give numbers or strings.")
    return leaf


def spec_of(value: ValueTree) -> SpecTree:
    """The unbounded spec with the structure, shapes and dtypes of `value`."""
    if isinstance(value, Mapping):
        return mapping_like(value, {key: spec_of(part) for key, part in value.items()})
    # A list of numbers is an array to those who write one.
    if isinstance(value, list) and value and not any(map(_holds_arrays, value)):
        return _leaf_spec(value)
    if isinstance(value, (tuple, list)):
        parts = map(spec_of, value)
        return type(value)(*parts) if is_namedtuple(value) else type(value)(parts)
    return _leaf_spec(value)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_arrays, value))
    return not isinstance(value, (int, float, np.number, np.bool_))


def _infer(function: _Function, source_spec: SpecTree) -> SpecTree:
    draw, rng = Sampler(source_spec), np.random.default_rng(0)
    try:
        with np.errstate(all="ignore"):
            results = [function(draw(rng)) for _ in range(_SAMPLES)]
    except Exception as error:
        raise SpecError(
            f"the function raised {error!r} on a sample of the spec", _GIVE_SPEC
        ) from error
    structure = Structure(spec_of(results[0]))
    leaves = []
    for leaf, items in zip(
        structure.leaves, zip(*map(structure.flatten, results), strict=True), strict=True
    ):
        # `max(x, 0)` gives a float or a Python int, and the int says nothing of the dtype.
        typed = [np.asarray(item).dtype for item in items if type(item) is not int]
        if not typed and isinstance(source_spec, Array) and is_float(source_spec):
            typed = [source_spec.dtype] if not source_spec.shape else []
        is_mixed = typed and is_numeric(leaf)
        leaves.append(Array(leaf.shape, np.result_type(*set(typed))) if is_mixed else leaf)
    # A function that keeps an image's place and shape is taken to keep its axes.
    before = dict(Structure(source_spec).items())
    pairs = zip(structure.paths, leaves, strict=True)
    return structure.unflatten([keeping_axes(before.get(path, leaf), leaf) for path, leaf in pairs])


class _Rowwise:
    """Calls a function of one value on each value along the leading axes."""

    def __init__(self, function: _Function, source: SpecTree, target: SpecTree, field: str) -> None:
        self._function = OwnFunction(function)
        # Copies both ways: the function may write to its argument, or reuse its result.
        self._source = Reader(source, field=field, copy=True)
        self._target = Reader(target, field=field, copy=True)

    def __call__(self, value: ValueTree, lead: Shape) -> ValueTree:
        if not lead:
            return self._target.read(self._function(self._source.read(value, ())), ())
        leaves, target = self._source.leaves(value, lead), self._target.structure
        results = [np.empty(lead + leaf.shape, leaf.dtype) for leaf in target.leaves]
        for index in np.ndindex(lead):
            row = self._source.structure.unflatten([leaf[index] for leaf in leaves])
            for result, part in zip(results, self._target.leaves(self._function(row)), strict=True):
                result[(*index, ...)] = part
        return target.unflatten(results)


class Map(Transform):
    """Applies `function`, which takes one value, and casts its result to the new spec.

    Without `spec`, the function is called on a few samples to learn the result's structure,
    shapes and dtypes; such a spec has no bounds. For actions, give `inverse` and no `function`.

    >>> Map(Array((3,), "float32"), np.sum).spec
    Array(shape=(), dtype=dtype('float32'), name=None)
    """

    def __init__(
        self,
        source_spec: SpecTree,
        function: _Function | None,
        spec: SpecTree = None,
        inverse: _Function | None = None,
    ) -> None:
        given = [item for item in (function, inverse) if item is not None]
        if not given or not all(map(callable, given)):
            raise SpecError(f"expected a function, got {[*given, None][0]!r}", "Give one.")
        if spec is None:
            spec = source_spec if function is None else _infer(function, source_spec)
        super().__init__(source_spec, spec)
        self._forward = None if function is None else _Rowwise(function, source_spec, spec, "")
        self._backward = None if inverse is None else _Rowwise(inverse, spec, source_spec, "action")

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return (self._forward or super().apply)(value, lead)

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return (self._backward or super().invert)(value, lead)

    def _is_fixed(self) -> bool:
        return False

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        if to_numpy(value) is None:
            raise untraceable("Map", "its function is NumPy's")
        return super()._in(xp, way, value, lead)
