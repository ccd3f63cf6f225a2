"""The bottom layer of a stack, which holds a sloppy source to the specs that it declared."""

from __future__ import annotations

from typing import Any

import dm_env
from dm_env import StepType, TimeStep

from envkit.errors import SpecError, UnsupportedError
from envkit.specs.reading import Reader
from envkit.wrappers.base import EnvironmentWrapper, EpisodeWrapper, layers

_new_tuple = tuple.__new__


class Bridge(EpisodeWrapper):
    """Reads a source's values into their specs, as copies, since a source may reuse its own.

    A suite's subclass supplies `_on_reseed`, `_save_source` and `_load_source`.
    """

    _is_bridge = True
    _constants = EpisodeWrapper._constants | {
        "_origin",
        "_read_observation",
        "_read_action",
        "_read_reward",
        "_read_discount",
    }

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        observations, actions, rewards, discounts = self._specs
        self._read_observation = self._named("observation", Reader, observations, copy=True).read
        self._read_action = self._named("action", Reader, actions, "read_action", copy=True).read
        self._read_reward = self._named("reward", Reader, rewards, "read_reward", copy=True).read
        self._read_discount = self._named(
            "discount", Reader, discounts, "read_reward", copy=True
        ).read

    def _on_reseed(self, seed: int) -> None:
        EnvironmentWrapper.reseed(self, seed)

    def _get_state(self) -> Any:
        return self._save_source(), super()._get_state()

    def _set_state(self, state: Any) -> None:
        self._load_source(state[0])
        super()._set_state(state[1])

    def _save_source(self) -> Any:
        """A private copy of everything that decides the source's future."""
        return self._source_method("snapshot")()

    def _load_source(self, state: Any) -> None:
        """The reverse of `_save_source`. It must leave `state` fit for another use."""
        self._source_method("restore")(state)

    def _source_method(self, name: str) -> Any:
        method, source = getattr(self._environment, name, None), type(self._environment)
        if method is None:
            fix = "Reseed it and replay the actions."
            if type(self) is DmEnvWrapper:
                fix = "Give it snapshot() and restore(snapshot), or use envkit.models.Simulator."
            raise UnsupportedError(
                f"{type(self).__name__}: {source.__module__}.{source.__name__} cannot {name}. {fix}"
            )
        return method

    def render(self, *args: Any, **kwargs: Any) -> Any:
        """What the source's own `render` gives."""
        if not hasattr(self._environment, "render"):
            raise UnsupportedError(
                f"{type(self._environment).__name__} cannot render. Look at its observations."
            )
        return self._environment.render(*args, **kwargs)


class DmEnvWrapper(Bridge):
    """Makes any dm_env keep envkit's contract.

    It casts what the source returns to the dtypes declared, copies it, reads loose actions
    such as lists, and starts episodes itself. A wrong shape or structure is an error.
    """

    def _step_source(self, action: Any) -> TimeStep:
        return self._environment.step(self._named("action", self._read_action, action, ()))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        observation = self._named("observation", self._read_observation, timestep.observation, ())
        return dm_env.restart(observation)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        step_type, reward, discount, observation = timestep
        field = "observation"
        try:
            observation = self._read_observation(observation, ())
            field = "reward"
            reward = self._read_reward(reward, ())
            field = "discount"
            discount = self._read_discount(discount, ())
        except SpecError as error:
            error.within(self, field)
            raise
        if type(step_type) is not StepType:
            step_type = StepType(step_type)
        return _new_tuple(TimeStep, (step_type, reward, discount, observation))


def can_render(environment: dm_env.Environment) -> bool:
    """Whether `environment.render()` is there to give an RGB frame. Nothing is rendered."""
    for layer in layers(environment):
        render = getattr(type(layer), "render", None)
        if render is Bridge.render:
            source = layer.environment
            mode = getattr(source, "render_mode", "rgb_array")
            return hasattr(source, "render") and mode == "rgb_array"
        if render is not None:
            return True
    return False
