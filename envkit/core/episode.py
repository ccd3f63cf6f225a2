"""The base of wrappers with state, which owns the episode protocol."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, ClassVar, Literal

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import optional_seed
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.batch import one_dm_env, one_environment
from envkit.core.builds import Build, build_of
from envkit.core.fields import FieldFunctions
from envkit.core.record import KEPT_DEPTH, record_of
from envkit.core.snapshots import unsaved_names
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper
from envkit.errors import SpecError
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.structure import copy_spec
from envkit.transforms.draws import generator

_FIRST, _MID, _LAST = StepType.FIRST, StepType.MID, StepType.LAST
_new_tuple = tuple.__new__
MAX_LAYERS = 300
# "cut": the episode has ended above, and a reset is next. "same run": that reseed began no new run.
Notice = Literal["cut", "same run"]


class EpisodeWrapper(EnvironmentWrapper):
    """Owns the episode protocol, so that a subclass overrides only hooks.

    `_on_first` runs whenever an episode begins, however it began, and `_on_step` on every other
    timestep. `_step_source` sees the action. A subclass that changes a spec calls `_set_specs`
    from its `__init__`.

    Specs: unchanged, unless a subclass sets them.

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

    _unsaved: ClassVar[Collection[str]] = {"_specs", "_answers", "_direct", "_route"}
    # Whole, so that a stack can be written to a config.
    _kept_depth = KEPT_DEPTH
    _running = False
    # A count that a stack's layers share. It moves whenever the source has answered a step.
    _answers = [0]
    _direct: FieldFunctions | None = None
    # What a step needs of those two, in one look-up: each is slow on an object that forwards.
    _route: tuple[Any, ...] = (False, None, None, None, None, _answers)

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(one_environment(environment, type(self).__name__))
        self._running = False
        inside = [layer for layer in walk(self._environment) if isinstance(layer, EpisodeWrapper)]
        if len(inside) >= MAX_LAYERS:
            raise ValueError(
                f"{type(self).__name__}: a stack holds at most {MAX_LAYERS} layers, since a step "
                "calls each from the next. Use fewer, or make them one with envkit.Pipeline."
            )
        self._answers = inside[0]._answers if inside else [0]
        self._route = (False, None, None, None, None, self._answers)
        self._specs = self._source_specs()

    def _go_direct(self, functions: FieldFunctions) -> None:
        """For a layer whose hooks only call these functions: has steps call them in their place."""
        self._direct, self._route = functions, (True, *functions, self._answers)

    def reset(self) -> TimeStep:
        self._running = False
        try:
            timestep = self._reset_source()
            direct = self._direct
            timestep = (
                self._on_first(timestep) if direct is None else direct.observe(self, timestep)
            )
        except SpecError as error:
            error.within(self)
            raise
        record = self._layer_record
        self._running = record.used = True
        record.episodes += 1
        return timestep

    def step(self, action: ValueTree) -> TimeStep:
        if not self._running:
            return self._restart()
        is_direct, observe, act, pay, weigh, answers = self._route
        before, field = answers[0], ""
        try:
            if not is_direct:
                source = self._step_source(action)
                answers[0] += 1
                if source.step_type is not _MID:
                    return self._at_boundary(source)
                timestep = self._on_step(source)
                if timestep is not source and timestep.step_type is not _MID:
                    self._running = timestep.step_type == _MID
                    if timestep.last() and _always_resets_source(type(self)):
                        notify(self._environment, "cut")
                return timestep

            # What `_direct.observe` does, without the calls, which cost as much as the arithmetic.
            field = "action"
            sent = action if act is None else act(action, ())
            field = ""
            source = self._environment.step(sent)
            answers[0] += 1
            if type(source) is not TimeStep:
                return self._at_boundary(source)
            if (step_type := source.step_type) is not _MID:
                if (
                    step_type is not _LAST
                    or type(self)._at_boundary is not EpisodeWrapper._at_boundary
                ):
                    return self._at_boundary(source)
                self._running = False
            if observe is pay is weigh is None:
                return source
            field = "observation"
            observation = source.observation if observe is None else observe(source.observation, ())
            field = "reward"
            reward = source.reward if pay is None else pay(source.reward, ())
            field = "discount"
            discount = source.discount if weigh is None else weigh(source.discount, ())
            return _new_tuple(TimeStep, (step_type, reward, discount, observation))
        except BaseException as error:
            running, self._running = self._running, False
            if isinstance(error, SpecError):
                error.within(self, field)
            self._running = self._survives(error, answers[0] != before) and running
            if self._running and is_refusal(error):
                self._refuse_action(action)
            raise

    def _refuse_action(self, action: ValueTree) -> None:
        """May raise this layer's own error for an action that a layer inside has refused."""

    def _survives(self, error: BaseException, answered: bool) -> bool:
        """Whether the episode goes on after an error in a step.

        It does after a refused action, and after an error of the source's own, which may be an
        illegal move. It does not after Ctrl-C, or once the source has `answered`, since some layer
        has then missed a timestep.
        """
        return isinstance(error, Exception) and not answered

    def _answered(self) -> None:
        """Says, from within `_step_source`, that an error from here on must end the episode."""
        self._answers[0] += 1

    def _restart(self) -> TimeStep:
        timestep = self.reset()
        if not (self._running or self._layer_record.episodes):
            raise TypeError(
                f"{type(self).__name__}: its reset goes round super().reset(), so no episode "
                "begins. Call that, or override _reset_source or _on_first in place of reset."
            )
        return timestep

    def _at_boundary(self, source: TimeStep) -> TimeStep:
        """Handles an inner timestep that is FIRST or LAST."""
        if (direct := self._direct) is not None:
            timestep = direct.observe(self, source)
            self._running = timestep.step_type is not _LAST
            return timestep
        if source.step_type == _FIRST:
            return self._on_first(source)
        self._running = source.step_type == _MID
        timestep = self._on_step(source)
        self._running = timestep.step_type == _MID
        return timestep

    def reseed(self, seed: int) -> None:
        if seed is None:
            raise ValueError(f"{type(self).__name__}: reseed needs a whole number, got None.")
        optional_seed(self, seed)
        self._reseed_inside(seed)
        self._on_reseed(int(seed))
        self._layer_record.reseeded, self._layer_record.used = int(seed), False

    def _reseed_inside(self, seed: int) -> None:
        super().reseed(seed)

    def _how_built(self) -> Build:
        return build_of(self, self._specs, unsaved_names(self))

    def observation_spec(self) -> SpecTree:
        return copy_spec(self._specs.observations)

    def action_spec(self) -> SpecTree:
        return copy_spec(self._specs.actions)

    def reward_spec(self) -> SpecTree:
        return copy_spec(self._specs.rewards)

    def discount_spec(self) -> SpecTree:
        return copy_spec(self._specs.discounts)

    def _reset_source(self) -> TimeStep:
        """Starts an episode in the environment inside."""
        return self._environment.reset()

    def _step_source(self, action: ValueTree) -> TimeStep:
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

    def _on_notice(self, notice: Notice) -> None:
        """Hears what a layer above has done, for counters that would otherwise miss it."""

    def _source_specs(self) -> EnvironmentSpec:
        return copy_spec(make_environment_spec(one_dm_env(self._environment, type(self).__name__)))

    def _set_specs(self, **specs: SpecTree) -> None:
        """Replaces `observations`, `actions`, `rewards` or `discounts`."""
        self._specs = self._specs._replace(**copy_spec(specs))

    def _generator(self, seed: int | None) -> np.random.Generator:
        """A generator for this layer. Layers given the same seed draw different numbers."""
        return generator(optional_seed(self, seed), self._random_stream())

    def _random_stream(self) -> int:
        """This layer's place among the stack's random layers, from 1."""
        self._layer_record.streams = 1
        return streams_in(self)


# So that a notebook's or an editor's help on any wrapper states the contract.
EpisodeWrapper.reset.__doc__ = EnvironmentWrapper.reset.__doc__
EpisodeWrapper.step.__doc__ = EnvironmentWrapper.step.__doc__


class KeepsValues:
    """Marks a wrapper through which actions, observations, rewards and discounts pass unchanged."""


def _always_resets_source(kind: type[EpisodeWrapper]) -> bool:
    """A class with a reset of its own may go on with the episode inside, as after a lost life."""
    return kind._reset_source is EpisodeWrapper._reset_source and kind.reset is EpisodeWrapper.reset


def streams_in(environment: Any) -> int:
    """How many of a stack's layers are random."""
    return sum(record_of(layer).streams for layer in walk(environment))


def notify(environment: dm_env.Environment, notice: Notice) -> None:
    for layer in walk(environment):
        if isinstance(layer, EpisodeWrapper):
            layer._on_notice(notice)


def has_ended(environment: dm_env.Environment) -> bool:
    """Whether some layer is between episodes, so that the next step is known to be FIRST."""
    return any(isinstance(each, EpisodeWrapper) and not each._running for each in walk(environment))


def is_refusal(error: BaseException) -> bool:
    """Whether a layer, or a fake, has refused the action that it was given."""
    return isinstance(error, SpecError) and error.field == "action"


def follow(wrappers: Iterable[EpisodeWrapper], running: bool) -> None:
    """Tells stateless wrappers that an episode began or ended in a step that went round them."""
    for wrapper in wrappers:
        wrapper._running, wrapper._layer_record.used = running, True
