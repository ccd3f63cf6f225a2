"""What every transform is: a source spec, a new spec, a function, and perhaps its inverse."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from envkit._declarations import declares, overrides
from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError, UnsupportedError, UntraceableError, brief_error
from envkit.specs.comparison import diff
from envkit.specs.copying import attributes_copied
from envkit.specs.namespaces import NUMPY, Namespace, is_foreign, namespace_among, to_numpy
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, Shape, Structure, ValueFunction, copy_spec

Way = Literal["apply", "invert"]
_METHODS = frozenset({"apply", "invert"})
_USE_MAP = (
    "For a plain function on values, use MapObservationWrapper, MapActionWrapper or "
    "MapRewardWrapper."
)


class Transform(Constant):
    """Maps values of `source_spec` to values of `spec`.

    Forward is always from the environment's side to the agent's, so a wrapper applies a
    transform to observations and rewards, and its inverse to actions. A transform never
    changes once built.

    A subclass passes both specs to `__init__` and overrides `apply`, `invert` or both. They get
    arrays in the shapes and dtypes of one spec, and their results are cast to the other.
    """

    # Declared by envkit's own, whose results are in their specs' dtypes in every library.
    _exact = False

    def __init__(self, source_spec: SpecTree, spec: SpecTree) -> None:
        self.source_spec = copy_spec(source_spec)
        self.spec = copy_spec(spec)
        self._source = Structure(source_spec)
        self._target = Structure(spec)

    def __call__(self, value: ValueTree) -> ValueTree:
        """Transforms one value, or many along leading batch and time axes.

        It gives JAX arrays for JAX arrays, and tensors for PyTorch tensors.
        """
        return self._forward.call(value)

    def inverse(self, value: ValueTree) -> ValueTree:
        """Takes one `value`, or many along leading axes, back to `source_spec`."""
        return self._backward.call(value)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        """The function itself. Every leaf of `value` must have the leading axes `lead`."""
        raise UnsupportedError(f"{type(self).__name__} works only in reverse, on actions.")

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        """The inverse itself. Every leaf of `value` must have the leading axes `lead`."""
        raise UnsupportedError(f"{type(self).__name__} has no inverse.")

    def _function(self, way: Way) -> ValueFunction | None:
        """The shortest way to an exact transform's arithmetic. None where there is none."""
        return getattr(self, way)

    def _lacking(self, way: Way) -> Transform | None:
        """The transform, this or a part of it, that does not have the method `way`."""
        method = self._function(way) if is_exact(self) else getattr(self, way)
        return self if getattr(method, "__func__", None) is getattr(Transform, way) else None

    def _makes_new_arrays(self, way: Way) -> bool:
        """Whether an exact transform's results are sure to share no memory with its input."""
        return False

    @functools.cached_property
    def _forward(self) -> _Entrance:
        return _Entrance(self, "apply", Reader(self.source_spec, copy=not is_exact(self)))

    @functools.cached_property
    def _backward(self) -> _Entrance:
        return _Entrance(self, "invert", Reader(self.spec, "", "action", copy=not is_exact(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        # A user's code may have state after all.
        return self if is_exact(self) else attributes_copied(self, memo)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def is_exact(transform: Transform) -> bool:
    """Whether a transform runs envkit's own code alone."""
    return declares(transform, "_exact", _METHODS)


def effect_of(transform: Transform) -> str | None:
    """For rewards: whether it only "casts" them, only "conditions" them for a learner, or more."""
    return getattr(transform, "_effect", None) if is_exact(transform) else None


def function_of(transform: Transform, way: Way) -> ValueFunction | None:
    """The transform as a function from values that have been read to others. None if it is idle."""
    return transform._function(way) if is_exact(transform) else _Checked(transform, way).call


def require_method(transform: Transform, way: Way) -> None:
    """Refuses a transform that could only fail when it is run this way."""
    if (lacking := transform._lacking(way)) is not None:
        use = (
            "turns the agent's action into the environment's"
            if way == "invert"
            else "turns the environment's value into the agent's"
        )
        raise SpecError(
            f"{type(lacking).__name__} has no {way}, which {use}",
            f"Give it `def {way}(self, value, lead)`.",
        )


def in_numpy(xp: Namespace, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(namespace, *arguments)`, in NumPy wherever that can read the arguments.

    A user's code may be meant for NumPy, so only a trace gives it another library's arrays.
    """
    if xp is NUMPY:
        return function(xp, *arguments)
    if (known := to_numpy(arguments)) is not None:
        return xp.from_numpy(function(NUMPY, *known))
    try:
        return function(xp, *arguments)
    except (SpecError, UnsupportedError):
        raise
    except Exception as error:
        raise UntraceableError(name, f"it raised {brief_error(error)}") from error


class _Checked:
    """A user's `apply` or `invert`, whose results are read."""

    def __init__(self, transform: Transform, way: Way) -> None:
        self._transform, self._way, self._name = transform, way, type(transform).__name__
        given, made = transform.source_spec, transform.spec
        if way == "invert":
            given, made = made, given
        self._given = Reader(given, copy=True)
        self._made = Reader(made, field="action" * (way == "invert"), copy=True)

    def call(self, value: ValueTree, lead: Shape) -> ValueTree:
        xp = namespace_among(self._given.structure.flatten(value))
        if xp is NUMPY:
            return self._made.read(getattr(self._transform, self._way)(value, lead), lead)
        return in_numpy(xp, self._name, functools.partial(self._converted, lead), value)

    def _converted(self, lead: Shape, xp: Namespace, value: ValueTree) -> ValueTree:
        value = self._given.read_in(xp, value, lead)  # JAX's dtypes may be narrower.
        return self._made.read_in(xp, getattr(self._transform, self._way)(value, lead), lead)


class _Entrance:
    """Reads a caller's loose value, with any leading axes, and transforms it."""

    def __init__(self, transform: Transform, way: Way, reader: Reader) -> None:
        self._function, self._reader = function_of(transform, way), reader

    def call(self, value: ValueTree) -> ValueTree:
        structure = self._reader.structure
        leaves, lead = structure.flatten(value), ()
        if leaves:
            shape = leaves[0].shape if is_foreign(leaves[0]) else np.shape(leaves[0])
            lead = tuple(shape[: max(len(shape) - len(structure.leaves[0].shape), 0)])
        value = self._reader.read_in(namespace_among(leaves), value, lead)
        return value if self._function is None else self._function(value, lead)


class Identity(Transform):
    """Changes nothing, and keeps `spec`."""

    _exact = True

    def __init__(self, spec: SpecTree) -> None:
        self.source_spec = self.spec = copy_spec(spec)
        self._source = self._target = Structure(spec)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return value

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return value

    def _function(self, way: Way) -> None:
        return None


class Chain(Transform):
    """Builds each of `parts` from the spec of the one before, and applies them in that order.

    The first is built from `spec`.

    >>> from envkit import specs, transforms
    >>> spec = {"a": specs.Array((), float), "b": specs.Array((2,), float)}
    >>> chain = Chain(spec, transforms.Concat, transforms.SinglePrecision)
    >>> chain({"a": np.zeros((5, 7)), "b": np.ones((5, 7, 2))}).shape
    (5, 7, 3)
    """

    _exact = True

    def __init__(self, spec: SpecTree, *parts: Transform | Callable[[SpecTree], Transform]) -> None:
        self.parts: list[Transform] = []
        for part in parts:
            self.parts.append(build(part, self.parts[-1].spec if self.parts else spec))
        super().__init__(spec, self.parts[-1].spec if self.parts else spec)
        self._applies = [*filter(None, (function_of(part, "apply") for part in self.parts))]
        self._inverts = [*filter(None, (function_of(part, "invert") for part in self.parts[::-1]))]
        if not all(map(is_exact, self.parts)):
            self._exact = False

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        for function in self._applies:
            value = function(value, lead)
        return value

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        for function in self._inverts:
            value = function(value, lead)
        return value

    def _function(self, way: Way) -> ValueFunction | None:
        return getattr(self, way) if (self._applies if way == "apply" else self._inverts) else None

    def _lacking(self, way: Way) -> Transform | None:
        parts = () if overrides(self, Chain, way) else self.parts
        return next(filter(None, (part._lacking(way) for part in parts)), None)

    def __repr__(self) -> str:
        return f"<Chain: {', '.join(type(part).__name__ for part in self.parts)}>"


def build(part: Transform | Callable[[SpecTree], Transform], spec: SpecTree) -> Transform:
    """Builds a transform from `spec`, or checks that a ready one was built from its equal."""
    if not isinstance(part, Transform):
        try:
            built = part(spec)
        except (TypeError, AttributeError) as error:
            if isinstance(part, type):
                raise
            raise TypeError(
                f"Expected a Transform, or a function from a spec to one. Given the spec, "
                f"{part!r:.60} raised {brief_error(error)}. {_USE_MAP}"
            ) from error
        if not isinstance(built, Transform):
            raise SpecError(f"expected a Transform, got {type(built).__name__}", _USE_MAP)
        return built
    if differences := diff(part.source_spec, spec):
        raise SpecError(
            f"{type(part).__name__} was built for another spec ({'; '.join(differences)})",
            "Build it from this one.",
        )
    return part


class EnvironmentTransform(NamedTuple):
    """A transform each for `observations`, `actions`, `rewards` and `discounts`."""

    observations: Transform
    actions: Transform
    rewards: Transform
    discounts: Transform
