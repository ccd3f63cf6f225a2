"""What every transform is: a source spec, a new spec, a function, and perhaps its inverse."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from envkit._types import SpecTree, ValueTree
from envkit.errors import MissingExtraError, SpecError, UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.copying import attributes_copied
from envkit.specs.libraries import NUMPY, Library, is_foreign, library_among, to_numpy, untraceable
from envkit.specs.structure import Constant, Shape, Structure, copy_spec


class Transform(Constant):
    """Maps values of `source_spec` to values of `spec`.

    Forward is always from the environment's side to the agent's, so a wrapper applies a
    transform to observations and rewards, and its inverse to actions. A transform never
    changes once built.

    A subclass passes both specs to `__init__` and overrides `apply`, `invert` or both.
    """

    _idle_ways: Collection[str] = ()

    def __init__(self, source_spec: SpecTree, spec: SpecTree) -> None:
        self.source_spec = copy_spec(source_spec)
        self.spec = copy_spec(spec)
        self._source = Structure(source_spec)
        self._target = Structure(spec)

    def __call__(self, value: ValueTree) -> ValueTree:
        """Transforms one value, or many along leading batch and time axes.

        envkit's own transforms give JAX arrays for JAX arrays, and tensors for PyTorch tensors.
        """
        return self._either_way("apply", self._source, value)

    def inverse(self, value: ValueTree) -> ValueTree:
        """Takes one value, or many along leading axes, back to `source_spec`."""
        return self._either_way("invert", self._target, value)

    def _either_way(self, way: str, structure: Structure, value: ValueTree) -> ValueTree:
        lead, xp = leading_axes(structure, value), NUMPY
        if _is_ours(self, way):
            try:
                xp = library_among(structure.flatten(value))
            except MissingExtraError as error:
                warnings.warn(f"The result is NumPy's. {error}", stacklevel=3)
        return run_in(xp, self, way, value, lead)

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        """`apply` or `invert` in JAX or PyTorch. By default they work in NumPy, where they can."""
        function, name = getattr(self, way), type(self).__name__
        if (known := to_numpy(value)) is not None:
            return xp.from_numpy(function(known, lead))
        try:
            return xp.from_numpy(function(value, lead))
        except UnsupportedError:
            raise
        except Exception as error:
            raise untraceable(name, f"its {way} raised {type(error).__name__}") from error

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        """The function itself. Every leaf must have the leading axes `lead`."""
        raise UnsupportedError(f"{type(self).__name__} works only in reverse, on actions.")

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        """The inverse itself. Every leaf must have the leading axes `lead`."""
        raise UnsupportedError(f"{type(self).__name__} has no inverse.")

    def _is_fixed(self) -> bool:
        """Whether it holds none of a user's code, which may have state after all."""
        return type(self).__module__.startswith("envkit.")

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self if self._is_fixed() else attributes_copied(self, memo)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def leading_axes(structure: Structure, value: ValueTree) -> Shape:
    leaves = structure.flatten(value)
    if not leaves:
        return ()
    shape = leaves[0].shape if is_foreign(leaves[0]) else np.shape(leaves[0])
    return tuple(shape[: max(len(shape) - len(structure.leaves[0].shape), 0)])


def _is_ours(transform: Transform, way: str) -> bool:
    """Whether the method is envkit's own, which a subclass may have replaced."""
    return getattr(type(transform), way).__module__.startswith("envkit.")


def run_in(xp: Library, transform: Transform, way: str, value: ValueTree, lead: Shape) -> ValueTree:
    """The transform's "apply" or "invert", on the arrays of any library."""
    if xp is NUMPY:
        return getattr(transform, way)(value, lead)
    portable = type(transform)._in if _is_ours(transform, way) else Transform._in
    return portable(transform, xp, way, value, lead)


def is_fixed(transform: Transform) -> bool:
    """Whether it is made of envkit's own code alone."""
    return transform._is_fixed()


def changes(transform: Transform, way: str) -> bool:
    """False if "apply" or "invert" only reads its value, and so may be left out behind a reader."""
    return not (transform._is_fixed() and way in transform._idle_ways)


class Rearranging(Transform):
    """Base of transforms that only move leaves about, and so suit every library as they are."""

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        return getattr(self, way)(value, lead)


class Identity(Rearranging):
    """Changes nothing."""

    _idle_ways = ("apply", "invert")

    def __init__(self, spec: SpecTree) -> None:
        super().__init__(spec, spec)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        return value

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        return value


class Chain(Transform):
    """Builds each transform from the spec of the one before, and applies them in that order.

    >>> from envkit import specs, transforms
    >>> spec = {"a": specs.Array((), float), "b": specs.Array((2,), float)}
    >>> chain = Chain(spec, transforms.Concat, transforms.SinglePrecision)
    >>> chain({"a": np.zeros((5, 7)), "b": np.ones((5, 7, 2))}).shape
    (5, 7, 3)
    """

    def __init__(self, spec: SpecTree, *parts: Transform | Callable[[SpecTree], Transform]) -> None:
        self.parts: list[Transform] = []
        current = spec
        for part in parts:
            self.parts.append(build(part, current))
            current = self.parts[-1].spec
        super().__init__(spec, current)

    def apply(self, value: ValueTree, lead: Shape) -> ValueTree:
        for part in self.parts:
            value = part.apply(value, lead)
        return value

    def invert(self, value: ValueTree, lead: Shape) -> ValueTree:
        for part in reversed(self.parts):
            value = part.invert(value, lead)
        return value

    def _in(self, xp: Library, way: str, value: ValueTree, lead: Shape) -> ValueTree:
        for part in self.parts if way == "apply" else reversed(self.parts):
            value = run_in(xp, part, way, value, lead)
        return value

    def _is_fixed(self) -> bool:
        return super()._is_fixed() and all(part._is_fixed() for part in self.parts)

    def __repr__(self) -> str:
        return f"<Chain: {', '.join(type(part).__name__ for part in self.parts)}>"


def build(part: Transform | Callable[[SpecTree], Transform], spec: SpecTree) -> Transform:
    """Builds a transform from `spec`, or checks that a ready one was built from its equal."""
    if not isinstance(part, Transform):
        built = part(spec)
        if not isinstance(built, Transform):
            raise SpecError(
                f"expected a Transform, got {type(built).__name__}",
                "For a plain function on values, use one of the Map wrappers.",
            )
        return built
    if differences := diff(part.source_spec, spec):
        raise SpecError(
            f"{type(part).__name__} was built for another spec ({'; '.join(differences)})",
            "Build it from this one.",
        )
    return part


class EnvironmentTransform(NamedTuple):
    """A transform for each field of an `EnvironmentSpec`."""

    observations: Transform
    actions: Transform
    rewards: Transform
    discounts: Transform
