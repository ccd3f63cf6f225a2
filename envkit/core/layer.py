"""The generic layer, which puts stateless transforms on an environment."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import ClassVar

import dm_env

from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import undeclared_specs
from envkit.errors import SpecError, blaming, name_of_owner
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.moves import taking_one_move
from envkit.specs.structure import copy_spec
from envkit.specs.timesteps import as_first, like
from envkit.transforms.base import EnvironmentTransform, Identity, Transform, build

_Part = Transform | Callable[[SpecTree], Transform] | None
_MID = dm_env.StepType.MID
_new_tuple = tuple.__new__


class FieldFunctions:
    """What a layer does to each field: a function of (value, lead), or None for nothing."""

    def __init__(self, owner: object, built: EnvironmentTransform) -> None:
        self._owner = name_of_owner(owner)
        observations, actions, rewards, discounts = (
            None if type(transform) is Identity else transform for transform in built
        )
        self.action = None if actions is None else taking_one_move(actions.spec, actions.invert)
        self.observation = None if observations is None else observations.apply
        self.reward = None if rewards is None else rewards.apply
        self.discount = None if discounts is None else discounts.apply

    def observe(self, timestep: TimeStep) -> TimeStep:
        """One environment's MID or LAST timestep, transformed."""
        # Local names, since a function that is called as an attribute is slow to look up.
        observe, pay, weigh = self.observation, self.reward, self.discount
        field = "observation"
        try:
            observation = (
                timestep.observation if observe is None else observe(timestep.observation, ())
            )
            field = "reward"
            reward = timestep.reward if pay is None else pay(timestep.reward, ())
            field = "discount"
            discount = timestep.discount if weigh is None else weigh(timestep.discount, ())
        except SpecError as error:
            error.within(self._owner, field)
            raise
        if type(timestep) is not TimeStep:
            return like(timestep, timestep.step_type, reward, discount, observation)
        return _new_tuple(TimeStep, (timestep[0], reward, discount, observation))


class TransformWrapper(EpisodeWrapper):
    """Applies a transform to each field that is given one; to actions, its inverse.

    Each argument is a transform, or a function from the inner spec to one, such as its class.

    >>> from envkit import transforms
    >>> from envkit.testing import fakes
    >>> TransformWrapper(fakes.ContinuousEnvironment(), reward=transforms.Sign).reward_spec()
    BoundedArray(shape=(), dtype=dtype('float32'), name=None, minimum=-1.0, maximum=1.0)

    Attributes:
        transforms: This layer's `EnvironmentTransform`.
    """

    _unsaved: ClassVar[Collection[str]] = {"transforms", "_field_functions", "_unhooked"}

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
        self._field_functions = functions = FieldFunctions(self, self.transforms)
        observes = functions.observation or functions.reward or functions.discount
        self._unhooked = None
        if has_stock_hooks(type(self), TransformWrapper):
            self._unhooked = (
                functions.action,
                functions.observe if observes else None,
                self._answers,
            )

    def _built(self, source: EnvironmentSpec, parts: tuple[_Part, ...]) -> EnvironmentTransform:
        built = []
        for field, part, spec in zip(FIELDS, parts, source, strict=True):
            with blaming(self, field):
                built.append(build(Identity if part is None else part, copy_spec(spec)))
        return EnvironmentTransform(*built)

    def step(self, action: ValueTree) -> TimeStep:
        # The hooks below only call two functions. Unless a subclass has replaced them, those are
        # called from here: on a forwarding object, look-ups cost as much as the arithmetic.
        if (functions := self._unhooked) is None or not self._running:
            return super().step(action)
        act, observe, answers = functions
        before = answers[0]
        try:
            if act is not None:
                try:
                    action = act(action, ())
                except SpecError as error:
                    error.within(self, "action")
                    raise
            source = self._environment.step(action)
            answers[0] += 1
            if source.step_type is not _MID:
                return self._at_boundary(source)
            return source if observe is None else observe(source)
        except BaseException as error:
            running, self._running = self._running, False
            self._running = self._survives(error, answers[0] != before) and running
            raise

    def _step_source(self, action: ValueTree) -> TimeStep:
        with blaming(self, "action"):
            if (act := self._field_functions.action) is not None:
                action = act(action, ())
        return self._environment.step(action)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        with blaming(self, "observation"):
            return as_first(timestep, self.transforms.observations.apply(timestep.observation, ()))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return self._field_functions.observe(timestep)


def _specs_of(built: EnvironmentTransform) -> EnvironmentSpec:
    return EnvironmentSpec(*(copy_spec(transform.spec) for transform in built))


def has_stock_hooks(kind: type, base: type, *more: str) -> bool:
    """Whether `kind` is a subclass of `base` that overrides no hook, and no method in `more`."""
    names = ("_reset_source", "_step_source", "_on_first", "_on_step", *more)
    return issubclass(kind, base) and all(getattr(kind, n) is getattr(base, n) for n in names)
