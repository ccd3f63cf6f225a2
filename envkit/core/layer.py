"""The generic layer, which puts stateless transforms on an environment."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection
from typing import Any, ClassVar

import dm_env

from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.bridge import Bridge
from envkit.core.episode import EpisodeWrapper
from envkit.core.fields import FieldFunctions
from envkit.core.stack import undeclared_specs
from envkit.core.walking import walk
from envkit.errors import SpecError, blaming
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.moves import taking_one_move
from envkit.specs.structure import ValueFunction, copy_spec
from envkit.transforms.base import (
    EnvironmentTransform,
    Identity,
    Transform,
    build,
    changes,
    is_fixed,
)

_WAYS = ("apply", "invert", "apply", "apply")
_Part = Transform | Callable[[SpecTree], Transform] | None


def _function(transform: Transform, way: str) -> ValueFunction | None:
    if type(transform) is Identity:
        return None
    return transform.apply if way == "apply" else taking_one_move(transform.spec, transform.invert)


class TransformWrapper(EpisodeWrapper):
    """Applies a transform to each field that is given one; to actions, its inverse.

    Each argument is a transform, or a function from the inner spec to one, such as its class.

    Specs: whatever the transforms say.

    >>> from envkit import transforms
    >>> from envkit.testing import fakes
    >>> TransformWrapper(fakes.ContinuousEnvironment(), reward=transforms.Sign).reward_spec()
    BoundedArray(shape=(), dtype=dtype('float32'), name=None, minimum=-1.0, maximum=1.0)

    Attributes:
        transforms: This layer's `EnvironmentTransform`.
    """

    _unsaved: ClassVar[Collection[str]] = {"transforms", "_field_functions"}

    def __init__(
        self,
        environment: dm_env.Environment,
        *,
        observation: _Part = None,
        action: _Part = None,
        reward: _Part = None,
        discount: _Part = None,
    ) -> None:
        super().__init__(environment)
        parts = (observation, action, reward, discount)
        self.transforms = self._built(self._specs, parts)
        self._specs = _specs_of(self.transforms)
        # Over an OpenSpielWrapper, the values need transforms other than the specs do.
        if (actual := undeclared_specs(self._environment)) is not None:
            self.transforms = self._built(actual, parts)
            self._layer_record.value_specs = _specs_of(self.transforms)
        self._field_functions = FieldFunctions(*map(_function, self.transforms, _WAYS))
        if has_stock_hooks(type(self), TransformWrapper):
            self._go_direct(self._needed())

    def _needed(self) -> FieldFunctions:
        """The functions, less those that would only read again what a bridge beneath reads."""
        inside = list(itertools.takewhile(_is_plain, walk(self._environment)))
        beneath = inside[-1].environment if inside else self._environment
        if not (isinstance(beneath, Bridge) and _is_stock(beneath)) or undeclared_specs(beneath):
            return self._field_functions
        triples = zip(self._field_functions, self.transforms, _WAYS, strict=True)
        needed = FieldFunctions(*(f if changes(t, way) else None for f, t, way in triples))
        if any(layer._direct.action for layer in inside):  # It would get an action still uncast.
            return needed._replace(action=self._field_functions.action)
        return needed

    def _refuse_action(self, action: ValueTree) -> None:
        if self._direct is not None and self._direct.action is None:
            try:
                self._converted(action)
            except SpecError as error:
                raise error from None

    def _built(self, source: EnvironmentSpec, parts: tuple[_Part, ...]) -> EnvironmentTransform:
        built = []
        for field, part, spec in zip(FIELDS, parts, source, strict=True):
            with blaming(self, field):
                built.append(build(Identity if part is None else part, copy_spec(spec)))
        return EnvironmentTransform(*built)

    def _converted(self, action: ValueTree) -> ValueTree:
        with blaming(self, "action"):
            act = self._field_functions.action
            return action if act is None else act(action, ())

    def _step_source(self, action: ValueTree) -> TimeStep:
        return self._environment.step(self._converted(action))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._field_functions.observe(self, timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._field_functions.observe(self, timestep)


def _is_stock(layer: object) -> bool:
    return type(layer).__module__.startswith("envkit.")


def _is_plain(layer: Any) -> bool:
    """Whether it is made of envkit's own stateless transforms, whose values need no reading."""
    return (
        isinstance(layer, TransformWrapper)
        and _is_stock(layer)
        and all(map(is_fixed, layer.transforms))
    )


def _specs_of(built: EnvironmentTransform) -> EnvironmentSpec:
    return EnvironmentSpec(*(copy_spec(transform.spec) for transform in built))


def has_stock_hooks(kind: type, base: type, *more: str) -> bool:
    """Whether `kind` is a subclass of `base` that overrides no hook, and no method in `more`."""
    names = ("_reset_source", "_step_source", "_on_first", "_on_step", *more)
    return issubclass(kind, base) and all(getattr(kind, n) is getattr(base, n) for n in names)
