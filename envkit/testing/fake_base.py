"""What every fake shares: the episode protocol, and the validation and memory of actions."""

from __future__ import annotations

import abc
import copy
import functools
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import one_of, optional_seed, reads_switches, whole_number
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.builds import Build
from envkit.core.snapshots import Snapshot, own_state, require_snapshot_of
from envkit.errors import SpecError
from envkit.specs.bounds import default_value, nearest
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.structure import Structure, copy_spec
from envkit.specs.validation import StrictActions

if TYPE_CHECKING:
    from typing_extensions import Self

_Ending = Literal["truncation", "termination"]


class Fake(dm_env.Environment):
    """A subclass supplies `_first` and `_next`.

    Attributes:
        actions: A copy of each action received, in order; none if `remember_actions` is False.
    """

    _unsaved: ClassVar[Collection[str]] = {"_how_built", "_spec", "_strict", "actions"}

    def __init__(self, spec: EnvironmentSpec, remember_actions: bool = True) -> None:
        if not all(hasattr(spec, field) for field in EnvironmentSpec._fields):
            raise TypeError(
                f"{type(self).__name__}: expected an EnvironmentSpec, got {type(spec).__name__}."
            )
        self._spec = copy_spec(EnvironmentSpec(*(getattr(spec, f"{name}s") for name in FIELDS)))
        for field, part in zip(FIELDS, self._spec, strict=True):
            Structure(part, owner=self, field=field)  # Refuses what is not a spec.
        self._strict = StrictActions(spec.actions)
        self._remember_actions = remember_actions
        self._running = False
        self.actions: list[ValueTree] = []

    if TYPE_CHECKING:  # mypy cannot see dm_env's own.

        def __enter__(self) -> Self: ...

    def reset(self) -> TimeStep:
        timestep = self._first()
        self._running = True
        return timestep

    def step(self, action: ValueTree) -> TimeStep:
        if not self._running:
            timestep = self.reset()
            if not self._running:
                raise TypeError(
                    f"{type(self).__name__}: its reset goes round super().reset(), so no episode "
                    "begins. Call that, or override _generate_fake_observation."
                )
            return timestep
        try:
            action = self._strict(action)
        except SpecError as error:
            error.within(self, "action")
            raise
        timestep = self._next(action)
        if self._remember_actions:
            self.actions.append(action)
        self._running = not timestep.last()
        return timestep

    def observation_spec(self) -> SpecTree:
        return copy_spec(self._spec.observations)

    def action_spec(self) -> SpecTree:
        return copy_spec(self._spec.actions)

    def reward_spec(self) -> SpecTree:
        return copy_spec(self._spec.rewards)

    def discount_spec(self) -> SpecTree:
        return copy_spec(self._spec.discounts)

    def get_info(self) -> dict[str, Any]:
        return {}

    def reseed(self, seed: int | None) -> None:
        """Restarts the fake's generator from `seed`. Most fakes draw nothing from it."""
        self._rng = np.random.default_rng(optional_seed(self, seed))

    def snapshot(self) -> Snapshot:
        return Snapshot(self._how_built, (copy.deepcopy(own_state(self)), tuple(self.actions)))

    def restore(self, snapshot: Snapshot) -> None:
        """Puts the fake back as it was at `snapshot`, with its list of `actions`."""
        require_snapshot_of(self._how_built, snapshot)
        self.__dict__.update(copy.deepcopy(snapshot.state[0]))
        self.actions[:] = snapshot.state[1]

    @functools.cached_property
    def _how_built(self) -> Build:
        if "_strict" not in vars(self):  # A subclass has skipped `__init__`.
            return Build.of(type(self).__name__)
        return Build.of(type(self).__name__, self._spec, **self._build_settings())

    def _build_settings(self) -> dict[str, Any]:
        """What the state depends on, beyond the specs."""
        return {}

    @abc.abstractmethod
    def _first(self) -> TimeStep:
        """Starts an episode."""

    @abc.abstractmethod
    def _next(self, action: ValueTree) -> TimeStep:
        """Takes a valid action."""


class FakeOptions(TypedDict, total=False):
    """The keywords of `Environment`, for a subclass that has its own `episode_length`."""

    ending: _Ending | None
    remember_actions: bool


class FakeOptionsWithLength(FakeOptions, total=False):
    episode_length: int | None


class Environment(Fake):
    """A fake for any spec, whose values are the specs' default values.

    Subclasses override `_generate_fake_observation`, `_generate_fake_reward` and
    `_generate_fake_discount`. As in Acme, the default discount is its spec's minimum, at LAST too.

    Args:
        spec: The four specs.
        episode_length: The steps in an episode. With 0 or None, it never ends.
        ending: `"truncation"` makes the last discount 1, and `"termination"` makes it 0.
        remember_actions: Whether to keep `actions`.
    """

    @reads_switches
    def __init__(
        self,
        spec: EnvironmentSpec,
        episode_length: int | None = 25,
        *,
        ending: _Ending | None = None,
        remember_actions: bool = True,
    ) -> None:
        super().__init__(spec, remember_actions)
        self._episode_length = whole_number(self, "episode_length", episode_length or 0, 0)
        self._ending = one_of(self, "ending", ending, (None, "truncation", "termination"))
        self._episode, self._step = -1, 0
        if ending == "termination":
            for path, leaf in Structure(spec.discounts).items():
                if np.any(nearest(leaf, 0)):
                    error = SpecError(
                        "cannot be 0, as termination needs", "Widen its bounds.", path
                    )
                    raise error.within(self, "discount")

    def _build_settings(self) -> dict[str, Any]:
        return {"episode_length": self._episode_length, "ending": self._ending}

    def _generate_fake_observation(self) -> ValueTree:
        return default_value(self._spec.observations)

    def _generate_fake_reward(self) -> ValueTree:
        return default_value(self._spec.rewards)

    def _generate_fake_discount(self) -> ValueTree:
        return default_value(self._spec.discounts)

    def _first(self) -> TimeStep:
        self._episode, self._step = self._episode + 1, 0
        return dm_env.restart(self._generate_fake_observation())

    def _next(self, action: ValueTree) -> TimeStep:
        self._step += 1
        observation = self._generate_fake_observation()
        reward = self._generate_fake_reward()
        discount = self._generate_fake_discount()
        if self._step != self._episode_length:
            return TimeStep(StepType.MID, reward, discount, observation)
        if self._ending is not None:
            discount = nearest(self._spec.discounts, 1 if self._ending == "truncation" else 0)
        return TimeStep(StepType.LAST, reward, discount, observation)
