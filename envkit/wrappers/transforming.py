"""The base of stateless wrappers, and the way to take their transforms out of a stack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dm_env
from dm_env import TimeStep

from envkit.errors import SpecError, UnsupportedError
from envkit.specs.environment import FIELDS, EnvironmentSpec, make_environment_spec
from envkit.transforms.base import Chain, EnvironmentTransform, Identity, Transform, build
from envkit.wrappers.base import EpisodeWrapper, layers

_Part = Transform | Callable[[Any], Transform] | None
_MID = dm_env.StepType.MID
_new_tuple = tuple.__new__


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

    _constants = EpisodeWrapper._constants | {
        "transforms",
        "_value_specs",
        "_functions",
        *(f"_{field}" for field in FIELDS),
    }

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
        self._use(self._specs, parts)
        # OpenSpielWrapper's specs describe one player, and its `_value_specs` the timesteps.
        if (actual := getattr(environment, "_value_specs", None)) is not None:
            declared = self._specs
            self._use(actual, parts)
            self._value_specs, self._specs = self._specs, declared

    def _use(self, source: EnvironmentSpec, parts: tuple[_Part, ...]) -> None:
        built = EnvironmentTransform(
            *(
                self._named(field, build, Identity if part is None else part, spec)
                for field, part, spec in zip(FIELDS, parts, source, strict=True)
            )
        )
        self.transforms = built
        self._specs = EnvironmentSpec(*(transform.spec for transform in built))
        self._observation = None if parts[0] is None else built.observations.apply
        self._action = None if parts[1] is None else built.actions.invert
        self._reward = None if parts[2] is None else built.rewards.apply
        self._discount = None if parts[3] is None else built.discounts.apply
        functions = (self._action, self._observation, self._reward, self._discount)
        self._functions = functions if has_stock_hooks(type(self), TransformWrapper) else None

    def step(self, action: Any) -> TimeStep:
        # The hooks below, in one call, for the middle of an episode: calls and look-ups on a
        # forwarding object cost more than the arithmetic. The base sees to everything else.
        if (functions := self._functions) is None or not self._running:
            return super().step(action)
        on_action, on_observation, on_reward, on_discount = functions
        field = "action"
        try:
            source = self._environment.step(action if on_action is None else on_action(action, ()))
            if source[0] is not _MID:
                return self._at_boundary(source)
            if on_observation is None and on_reward is None and on_discount is None:
                return source
            field = "observation"
            observation = source[3] if on_observation is None else on_observation(source[3], ())
            field = "reward"
            reward = source[1] if on_reward is None else on_reward(source[1], ())
            field = "discount"
            discount = source[2] if on_discount is None else on_discount(source[2], ())
        except SpecError as error:
            error.within(self, field)
            raise
        return _new_tuple(TimeStep, (_MID, reward, discount, observation))

    def _step_source(self, action: Any) -> TimeStep:
        return self._environment.step(self._named("action", self.transforms[1].invert, action, ()))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return dm_env.restart(self._applied("observation", timestep))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        fields = (self._applied(field, timestep) for field in TimeStep._fields[1:])
        return TimeStep(timestep.step_type, *fields)

    def _applied(self, field: str, timestep: TimeStep) -> Any:
        transform = getattr(self.transforms, field + "s")
        return self._named(field, transform.apply, getattr(timestep, field), ())


def has_stock_hooks(kind: type, base: type, *more: str) -> bool:
    """Whether `kind` is a subclass of `base` that overrides no hook, and no method in `more`."""
    names = ("_reset_source", "_step_source", "_on_first", "_on_step", *more)
    return issubclass(kind, base) and all(getattr(kind, n) is getattr(base, n) for n in names)


def stack_transforms(
    environment: dm_env.Environment, above: dm_env.Environment | None = None
) -> EnvironmentTransform:
    """The transforms of a stack, chained, for use on stored or batched values.

    They lead from the values of the layer `above`, or of the bottom layer, to those of
    `environment`. Layers that change no value, such as a step limit, are passed over.

    Raises:
        UnsupportedError: A layer in between keeps state that changes values.
    """
    stack = layers(environment)
    if above is not None:
        depths = [depth for depth, layer in enumerate(stack) if layer is above]
        if not depths:
            raise ValueError("stack_transforms: `above` is not a layer of this environment.")
        stack = stack[: depths[0] + 1]
    found: list[EnvironmentTransform] = []
    for layer in stack[:-1]:
        if has_stock_hooks(type(layer), TransformWrapper, "reset", "step"):
            found.insert(0, layer.transforms)
        elif not layer._keeps_values:
            raise UnsupportedError(
                f"{type(layer).__name__} is not a stateless transform. Pass that layer as "
                "`above` to take only the transforms outside it."
            )
    source = make_environment_spec(stack[-1])
    return EnvironmentTransform(
        *(Chain(spec, *(item[index] for item in found)) for index, spec in enumerate(source))
    )
