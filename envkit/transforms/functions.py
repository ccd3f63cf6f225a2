"""A user's own function as a transform."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, StringArray

from envkit._arguments import reads_switches
from envkit._types import LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError, UntraceableError
from envkit.specs.bounds import is_float, is_numeric
from envkit.specs.copying import OwnFunction, trial_copy
from envkit.specs.images import keeping_axes
from envkit.specs.namespaces import NUMPY, Namespace, namespace_among
from envkit.specs.reading import Reader
from envkit.specs.rows import Rows
from envkit.specs.sampling import Sampler
from envkit.specs.structure import Shape, Structure, is_namedtuple, leaves_with_paths, mapping_like
from envkit.transforms.base import Chain, Transform
from envkit.transforms.selection import OnParts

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


def inferred_spec(function: _Function, source_spec: SpecTree) -> SpecTree:
    """The spec of the results for samples. They go to a copy, so that no state changes."""
    draw, rng = Sampler(source_spec), np.random.default_rng(0)
    try:
        function = trial_copy(function)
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


def _require_rows_apart(function: _Function, spec: SpecTree) -> None:
    """Refuses a batched function whose result for one row changes with another row."""
    rows, draw, rng = Rows(spec), Sampler(spec), np.random.default_rng(0)
    first, second, third = (draw(rng) for _ in range(3))

    def first_row(other: ValueTree) -> list[Any]:
        result = trial_copy(function)(rows.unflatten(rows.stack([first, other])))
        return [np.asarray(leaf)[:1].tobytes() for _, leaf in leaves_with_paths(result)]

    try:
        with np.errstate(all="ignore"):
            once, again, beside_another = map(first_row, (second, second, third))
    except Exception:  # A sample may be one that no real source would give.
        return
    if once == again != beside_another:
        raise SpecError(
            "the batched function mixes the rows of its leading axes",
            "Count axes from the end, as in x[..., :2] and axis=-1.",
        )


class _Call:
    """Calls a function on each value along the leading axes or, if it is batched, on them all."""

    def __init__(
        self, function: _Function, source: SpecTree, target: SpecTree, field: str, batched: bool
    ) -> None:
        self._function, self._source, self._batched = function, Structure(source), batched
        self._target, self._source_spec = Reader(target, field=field, copy=True), source
        self._results = Rows(target)

    def __call__(self, value: ValueTree, lead: Shape) -> ValueTree:
        if self._batched:
            return self._function(value)
        leaves, target = self._source.flatten(value), self._target.structure
        if (xp := namespace_among(leaves)) is not NUMPY:
            return self._traced(xp, value, lead)
        if not lead:
            return self._function(value)
        count, source = math.prod(lead), self._source
        columns = [leaf.reshape(count, *leaf.shape[len(lead) :]) for leaf in leaves]
        rows = (
            columns[0]
            if source.is_leaf
            else (source.unflatten([x[i] for x in columns]) for i in range(count))
        )
        # Each result is read as a copy, since the function may write to it again.
        read, function = self._target.read, self._function
        stacked = (
            self._results.stack([read(function(row), ()) for row in rows])
            if count
            else self._results.flatten(self._results.blank(0))
        )
        return target.unflatten([x.reshape(lead + x.shape[1:]) for x in stacked])

    def _traced(self, xp: Namespace, value: ValueTree, lead: Shape) -> ValueTree:
        """A trace calls the function once, so it must give the same for the same value."""
        function, draw = trial_copy(self._function), Sampler(self._source_spec)
        with np.errstate(all="ignore"), xp.untraced() as eager:
            samples = (eager.from_numpy(draw(np.random.default_rng(0))) for _ in range(2))
            once, again = (_as_bytes(function(sample)) for sample in samples)
        if once != again:
            raise UntraceableError("Map", "its function has state, or draws random numbers")

        def one(row: ValueTree) -> ValueTree:
            return self._target.read_in(xp, self._function(row), ())

        return functools.reduce(lambda inner, _: xp.vmap(inner), lead, one)(value)


def _as_bytes(value: ValueTree) -> list[bytes]:
    return [np.asarray(leaf).tobytes() for _, leaf in leaves_with_paths(value)]


class Map(Transform):
    """Applies `function`, which takes one value of `source_spec`, and casts its result.

    Without `spec`, the function is called on a few samples to learn the result's structure,
    shapes and dtypes; such a spec has no bounds. For actions, give `inverse` and no `function`.
    A `batched` function takes any leading axes, or none, and is called once for them all.

    >>> Map(Array((3,), "float32"), np.sum).spec
    Array(shape=(), dtype=dtype('float32'), name=None)

    Attributes:
        functions: Those that were given.
    """

    @reads_switches
    def __init__(
        self,
        source_spec: SpecTree,
        function: _Function | None,
        spec: SpecTree = None,
        inverse: _Function | None = None,
        *,
        batched: bool = False,
    ) -> None:
        given = [item for item in (function, inverse) if item is not None]
        if not given or not all(map(callable, given)):
            raise SpecError(f"expected a function, got {[*given, None][0]!r}", "Give one.")
        if spec is None:
            spec = source_spec if function is None else inferred_spec(function, source_spec)
        if batched:
            for item, taken in ((function, source_spec), (inverse, spec)):
                if item is not None:
                    _require_rows_apart(item, taken)
        super().__init__(source_spec, spec)
        self.functions = [OwnFunction(item) for item in given]
        self._apply = self._invert = None
        if function is not None:
            self._apply = _Call(self.functions[0], source_spec, spec, "", batched)
        if inverse is not None:
            self._invert = _Call(self.functions[-1], spec, source_spec, "action", batched)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return (self._apply or super().apply)(value, lead)

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return (self._invert or super().invert)(value, lead)


def functions_in(transform: Transform) -> list[OwnFunction]:
    """The user's functions that a transform, or its parts, were given."""
    if isinstance(transform, Map):
        return transform.functions
    parts = transform.parts if isinstance(transform, (Chain, OnParts)) else ()
    return [function for part in parts for function in functions_in(part)]
