"""The two bases of all wrappers: one forwards, and one owns the episode protocol."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import dm_env
import numpy as np
from dm_env import StepType, TimeStep

from envkit._arguments import optional_seed
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.wrappers.snapshots import Snapshot, copy_state

__all__ = ["EnvironmentWrapper", "EpisodeWrapper", "layers", "wrap_all"]

_FIRST, _MID = StepType.FIRST, StepType.MID


class EnvironmentWrapper(dm_env.Environment):
    """Forwards everything to the environment inside, unknown attributes included.

    It keeps no state, and a subclass may set `self._environment` in place of calling
    `__init__`. For a wrapper with per-episode state, `EpisodeWrapper` is the better base.
    """

    _environment: Any
    # True where `_environment` is a source, such as a Gymnasium environment, and not a layer.
    _is_bridge: ClassVar[bool] = False
    # True where actions and timesteps' values pass through as they are.
    _keeps_values: ClassVar[bool] = False
    # Attributes that never change, or are not the run's own, and that snapshots leave out.
    _constants: ClassVar[frozenset[str]] = frozenset({"_environment"})

    def __init__(self, environment: dm_env.Environment) -> None:
        self._environment = environment

    def __getattr__(self, name: str) -> Any:
        # Forwarding dunders would let pickle and copy mistake the inner object for this one.
        if name == "_environment" or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._environment, name)

    @property
    def environment(self) -> Any:
        """The next environment in."""
        return self._environment

    def reset(self) -> TimeStep:
        return self._environment.reset()

    def step(self, action: Any) -> TimeStep:
        return self._environment.step(action)

    def observation_spec(self) -> Any:
        return self._environment.observation_spec()

    def action_spec(self) -> Any:
        return self._environment.action_spec()

    def reward_spec(self) -> Any:
        return self._environment.reward_spec()

    def discount_spec(self) -> Any:
        return self._environment.discount_spec()

    def close(self) -> None:
        self._environment.close()

    def get_info(self) -> dict[str, Any]:
        """The info of the last step or reset; empty where the source has none."""
        get_info = getattr(self._environment, "get_info", None)
        return {} if get_info is None else get_info()

    def reseed(self, seed: int) -> None:
        """Restarts every layer's generator from `seed`. Nothing is reset: call `reset` next."""
        self._inner_method("reseed", "reseed(seed)")(seed)

    def snapshot(self) -> Snapshot:
        """Saves the whole stack, mid-episode, for any number of calls of `restore`."""
        inner = None
        if not self._is_bridge:
            inner = self._inner_method("snapshot", "snapshot() and restore(snapshot)")()
        return Snapshot(type(self).__name__, self._get_state(), inner)

    def restore(self, snapshot: Snapshot) -> None:
        """Puts this stack, or one built the same way, back as it was at `snapshot`."""
        if not isinstance(snapshot, Snapshot) or snapshot.layer != type(self).__name__:
            found = snapshot.layer if isinstance(snapshot, Snapshot) else type(snapshot).__name__
            raise ValueError(
                f"{type(self).__name__}: cannot restore a snapshot of {found}. "
                "Restore a snapshot into the stack that made it."
            )
        if not self._is_bridge:
            self._inner_method("restore", "snapshot() and restore(snapshot)")(snapshot.inner)
        self._set_state(snapshot.state)

    def _get_state(self) -> Any:
        """A private copy of this layer's own state: by default, its attributes."""
        state = {name: value for name, value in vars(self).items() if name not in self._constants}
        return copy_state(state, self)

    def _set_state(self, state: Any) -> None:
        """The reverse of `_get_state`. It must leave `state` fit for another use."""
        attributes = self.__dict__
        for name in attributes.keys() - state.keys() - self._constants:
            del attributes[name]
        attributes.update(copy_state(state, self))

    def _inner_method(self, name: str, needed: str) -> Any:
        method = getattr(self._environment, name, None)
        if method is None:
            raise UnsupportedError(
                f"{type(self._environment).__name__} cannot {name}. "
                f"Give it {needed}, or load it with envkit.load."
            )
        return method

    def __repr__(self) -> str:
        inner = self._environment
        plain = type(inner).__repr__ is object.__repr__
        return f"{type(self).__name__}({type(inner).__name__ if plain else repr(inner)})"


class EpisodeWrapper(EnvironmentWrapper):
    """Owns the episode protocol, so that a subclass overrides only hooks.

    `_on_first` runs whenever an episode begins, however it began, and `_on_step` on every other
    timestep. `_step_source` sees the action. A subclass that changes a spec calls `_set_specs`
    from its `__init__`.

    >>> from envkit.testing import fakes
    >>> class Countdown(EpisodeWrapper):
    ...     def _on_first(self, timestep):
    ...         self.left = 10
    ...         return timestep
    ...     def _on_step(self, timestep):
    ...         self.left -= 1
    ...         return timestep
    >>> env = Countdown(fakes.DiscreteEnvironment(episode_length=1))
    >>> [(env.step(0).step_type.name, env.left) for _ in range(3)]
    [('FIRST', 10), ('LAST', 9), ('FIRST', 10)]
    """

    _constants = EnvironmentWrapper._constants | {"_specs", "_arguments"}
    _running = False
    # For recorders: the seed of the last `reseed`, and whether an episode has begun since.
    _reseeded: int | None = None
    _used = False
    _stream = 0
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # What the layer was built with, so that a stack can be written to a config.
        self = super().__new__(cls)
        self._arguments = (args[1:], {k: v for k, v in kwargs.items() if k != "environment"})
        return self

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(one_environment(environment, type(self).__name__))
        self._running = False
        self._specs = self._source_specs()

    def reset(self) -> TimeStep:
        self._running = False
        try:
            timestep = self._on_first(self._reset_source())
        except SpecError as error:
            error.within(self)
            raise
        self._running = self._used = True
        return timestep

    def step(self, action: Any) -> TimeStep:
        if not self._running:
            return self.reset()
        try:
            source = self._step_source(action)
            if source[0] is not _MID:
                return self._at_boundary(source)
            timestep = self._on_step(source)
        except SpecError as error:
            error.within(self)
            raise
        if timestep is not source and timestep[0] is not _MID:
            self._running = timestep[0] == _MID
        return timestep

    def _at_boundary(self, source: TimeStep) -> TimeStep:
        """Handles an inner timestep that is FIRST or LAST."""
        if source[0] == _FIRST:
            return self._on_first(source)
        self._running = source[0] == _MID
        timestep = self._on_step(source)
        self._running = timestep[0] == _MID
        return timestep

    def reseed(self, seed: int) -> None:
        if seed is None:
            raise ValueError(f"{type(self).__name__}: reseed needs a whole number, got None.")
        optional_seed(self, seed)
        if not self._is_bridge:
            super().reseed(seed)
        self._on_reseed(int(seed))
        self._reseeded, self._used = int(seed), False

    def observation_spec(self) -> Any:
        return self._specs.observations

    def action_spec(self) -> Any:
        return self._specs.actions

    def reward_spec(self) -> Any:
        return self._specs.rewards

    def discount_spec(self) -> Any:
        return self._specs.discounts

    def _reset_source(self) -> TimeStep:
        """Starts an episode in the environment inside."""
        return self._environment.reset()

    def _step_source(self, action: Any) -> TimeStep:
        """Steps the environment inside. Override it to change or repeat the action."""
        return self._environment.step(action)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        """Clears per-episode state, and returns the FIRST timestep to hand out."""
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        """Returns the timestep to hand out for a MID or LAST one. It may end the episode."""
        return timestep

    def _on_reseed(self, seed: int) -> None:
        """Rebuilds this layer's generator, if it has one."""

    def _source_specs(self) -> EnvironmentSpec:
        return make_environment_spec(one_dm_env(self._environment, type(self).__name__))

    def _set_specs(self, **specs: Any) -> None:
        """Replaces `observations`, `actions`, `rewards` or `discounts`."""
        self._specs = self._specs._replace(**specs)

    def _generator(self, seed: int | None) -> np.random.Generator:
        """A generator for this layer. Layers given the same seed draw different numbers."""
        if "_stream" not in vars(self):
            below = (getattr(layer, "__dict__", {}) for layer in layers(self)[1:])
            self._stream = 1 + sum("_stream" in attributes for attributes in below)
        sequence = np.random.SeedSequence(optional_seed(self, seed), spawn_key=(self._stream,))
        return np.random.default_rng(sequence)

    def _named(self, field: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls `function`, and names this layer and `field` in any error about a spec."""
        try:
            return function(*args, **kwargs)
        except SpecError as error:
            error.within(self, field)
            raise


def one_environment(environment: Any, owner: str) -> Any:
    """A batch of one as a plain environment, and anything but a batch as it is."""
    if not getattr(type(environment), "_is_batch", False):
        return environment
    if environment.size != 1:
        raise TypeError(
            f"{owner} takes one environment, and this is a batch of {environment.size}. Use the "
            "batch's own wrap or to_gymnasium, or batch.make(..., wrappers=[...]) for its members."
        )
    return environment.as_environment()


def one_dm_env(environment: Any, owner: str) -> Any:
    """`one_environment`, which also refuses what is no dm_env."""
    environment = one_environment(environment, owner)
    if not hasattr(environment, "observation_spec"):
        raise TypeError(
            f"{owner}: expected a dm_env.Environment, got {type(environment).__name__}. "
            "Put GymWrapper on a Gymnasium one first."
        )
    return environment


def wrap_all(
    environment: dm_env.Environment, wrappers: Iterable[Callable[[Any], dm_env.Environment]]
) -> dm_env.Environment:
    """Applies each wrapper in turn, so that the last is outermost."""
    for wrapper in wrappers:
        environment = wrapper(environment)
    return environment


def layers(environment: dm_env.Environment) -> list[Any]:
    """The layers of a stack, from the outermost to the bridge or environment at the bottom."""
    found = [environment]
    while isinstance(found[-1], EnvironmentWrapper) and not found[-1]._is_bridge:
        found.append(found[-1].environment)
    return found
