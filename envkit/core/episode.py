"""The base of wrappers with state, which owns the episode protocol."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, ClassVar, Literal

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import one_of, optional_seed
from envkit._declarations import declares, overrides
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.batch import one_dm_env, one_environment
from envkit.core.builds import Build, build_of
from envkit.core.infos import copied
from envkit.core.record import KEPT_DEPTH, record_of
from envkit.core.resets import hiding_keywords, keywords_error
from envkit.core.snapshots import unsaved_names
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper
from envkit.errors import SpecError
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.structure import copy_spec
from envkit.specs.timesteps import like

_FIRST, _MID = StepType.FIRST, StepType.MID
SPEC_NAMES = ("_observation_spec", "_action_spec", "_reward_spec", "_discount_spec")
MAX_LAYERS = 300
_TRANSITION = "dm_env.transition(reward, observation), or its termination or truncation"
_RESETTING = frozenset({"reset", "_reset_source"})
# "cut": the episode has ended above, and a reset is next. "same run": that reseed began no new run.
Notice = Literal["cut", "same run"]


class Answers:
    """A count that a stack's layers share. It moves whenever the source has answered a step."""

    def __init__(self) -> None:
        self.count = 0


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

    _unsaved: ClassVar[Collection[str]] = {*SPEC_NAMES, "_answers", "_borrows"}
    # Arguments are kept at any depth, so that a stack can be written to a config.
    _kept_depth = KEPT_DEPTH
    # The attributes that hold the four specs.
    _spec_names: ClassVar[tuple[str, ...]] = SPEC_NAMES
    _keeps_values = True
    # Whether its timesteps have been read into their specs, as copies.
    _reads_values = False
    # Whether its reset always resets the source. After a lost life, one does not.
    _resets_source = True

    # Acme's names, which its subclasses read and set.
    _reset_next_step = True
    _observation_spec: SpecTree
    _action_spec: SpecTree
    _reward_spec: SpecTree
    _discount_spec: SpecTree

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(one_environment(environment, type(self).__name__))
        inside = [layer for layer in walk(self._environment) if isinstance(layer, EpisodeWrapper)]
        if len(inside) >= MAX_LAYERS:
            raise ValueError(
                f"{type(self).__name__}: a stack holds at most {MAX_LAYERS} layers, since a step "
                "calls each from the next. Use fewer, or make them one with envkit.Pipeline."
            )
        self._answers: Answers = inside[0]._answers if inside else Answers()
        # The first layer on a dm_env copies its values, since that may reuse its buffers.
        self._borrows = not (self._reads_values or isinstance(self._environment, EpisodeWrapper))
        self._set_specs(**self._source_specs()._asdict())

    @hiding_keywords
    def reset(self, **keywords: Any) -> TimeStep:
        if keywords:
            raise keywords_error(self, keywords)
        self._reset_next_step = True
        try:
            source = self._reset_source()
            self._require_timestep(source, "the reset inside it", "dm_env.restart(observation)")
            timestep = self._on_first(source)
            self._require_timestep(timestep, "its _on_first", "the timestep")
        except SpecError as error:
            error.within(self)
            raise
        timestep = _with_own_arrays(timestep) if self._borrows else timestep
        self._note_first()
        return timestep

    def step(self, action: ValueTree) -> TimeStep:
        if self._reset_next_step:
            return self._restart()
        answers = self._answers
        before = answers.count
        try:
            source = self._step_source(action)
            answers.count += 1
            try:
                is_first = source.step_type == _FIRST
            except AttributeError:
                self._require_timestep(source, "the step inside it", _TRANSITION)
                raise
            if is_first:
                timestep = self._on_first(source)
                self._note_first()
            else:
                timestep = self._on_step(source)
                try:
                    has_ended = timestep.step_type != _MID
                except AttributeError:
                    self._require_timestep(timestep, "its _on_step", "the timestep")
                    raise
                if has_ended:
                    self._reset_next_step = True
                    if source.step_type == _MID and declares(self, "_resets_source", _RESETTING):
                        notify(self._environment, "cut")
            return _with_own_arrays(timestep) if self._borrows else timestep
        except BaseException as error:
            has_ended, self._reset_next_step = self._reset_next_step, True
            if isinstance(error, SpecError):
                error.within(self)
            self._reset_next_step = not self._survives(error, answers.count != before) or has_ended
            raise

    def _require_timestep(self, result: Any, origin: str, example: str) -> None:
        if not hasattr(result, "step_type"):
            raise TypeError(
                f"{self!r}: expected a TimeStep from {origin}, got {type(result).__name__}. "
                f"Return {example}."
            ) from None

    def _note_first(self) -> None:
        """Notes that an episode has begun."""
        record = self._layer_record
        record.used, record.episodes = True, record.episodes + 1
        self._reset_next_step = False

    def _survives(self, error: BaseException, answered: bool) -> bool:
        """Whether the episode goes on after an error in a step.

        It does after a refused action, and after an error of the source's own, which may be an
        illegal move. It does not after Ctrl-C, or once the source has `answered`, since some layer
        has then missed a timestep.
        """
        return isinstance(error, Exception) and not answered

    def _answered(self) -> None:
        """Says, from within `_step_source`, that an error from here on must end the episode."""
        self._answers.count += 1

    def _restart(self) -> TimeStep:
        timestep = self.reset()
        if self._reset_next_step:
            raise TypeError(
                f"{type(self).__name__}: its reset goes round super().reset(), so no episode "
                "begins. Call that, or override _reset_source or _on_first in place of reset."
            )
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
        return copy_spec(self._observation_spec)

    def action_spec(self) -> SpecTree:
        return copy_spec(self._action_spec)

    def reward_spec(self) -> SpecTree:
        return copy_spec(self._reward_spec)

    def discount_spec(self) -> SpecTree:
        return copy_spec(self._discount_spec)

    @property
    def _specs(self) -> EnvironmentSpec:
        return EnvironmentSpec(*(getattr(self, name) for name in self._spec_names))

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
        names = dict(zip(EnvironmentSpec._fields, self._spec_names, strict=True))
        for field, spec in specs.items():
            setattr(self, names[one_of(self, "a spec's name", field, names)], copy_spec(spec))

    def _generator(self, seed: int | None) -> np.random.Generator:
        """A generator for this layer. Layers given the same seed draw different numbers."""
        seed, stream = optional_seed(self, seed), self._random_stream()
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))

    def _random_stream(self) -> int:
        """This layer's place among the stack's random layers, from 1."""
        self._layer_record.streams = 1
        return streams_in(self)


# So that a notebook's or an editor's help on any wrapper states the contract.
EpisodeWrapper.reset.__doc__ = EnvironmentWrapper.reset.__doc__
EpisodeWrapper.step.__doc__ = EnvironmentWrapper.step.__doc__


def _with_own_arrays(timestep: TimeStep) -> TimeStep:
    values = (timestep.reward, timestep.discount, timestep.observation)
    return like(timestep, timestep.step_type, *(copied(value, {}) for value in values))


def streams_in(environment: Any) -> int:
    """How many of a stack's layers are random."""
    return sum(record_of(layer).streams for layer in walk(environment))


def notify(environment: dm_env.Environment, notice: Notice) -> None:
    for layer in walk(environment):
        if isinstance(layer, EpisodeWrapper):
            layer._on_notice(notice)


def hears_notices(layer: Any) -> bool:
    return isinstance(layer, EpisodeWrapper) and overrides(layer, EpisodeWrapper, "_on_notice")


def has_ended(environment: dm_env.Environment) -> bool:
    """Whether some layer is between episodes, so that the next step is known to be FIRST."""
    return any(
        isinstance(each, EpisodeWrapper) and each._reset_next_step for each in walk(environment)
    )


def is_refusal(error: BaseException) -> bool:
    """Whether a layer, or a fake, has refused the action that it was given."""
    return isinstance(error, SpecError) and error.field == "action"


def follow(wrappers: Iterable[EpisodeWrapper], running: bool) -> None:
    """Tells stateless wrappers that an episode began or ended in a step that went round them."""
    for wrapper in wrappers:
        wrapper._reset_next_step, wrapper._layer_record.used = not running, True
