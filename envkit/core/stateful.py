"""The generic layer, which puts a stateful transform on an environment."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection
from typing import Any, ClassVar, NamedTuple

import dm_env

from envkit._arguments import optional_seed
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.builds import Build
from envkit.core.episode import EpisodeWrapper, is_refusal
from envkit.core.record import arguments_of
from envkit.errors import SpecError
from envkit.specs.comparison import diff
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.reading import Reader
from envkit.specs.structure import copy_spec
from envkit.specs.timesteps import like, plain
from envkit.transforms.queued import sends_earlier_action
from envkit.transforms.remembering import Remembering
from envkit.transforms.stages import ActingRows, Stage
from envkit.transforms.stateful import Stateful, with_field

_ALONE = ActingRows()


class Part(NamedTuple):
    """A layer that has been taken out of its stack.

    Attributes:
        kind: Its class.
        stage: Its logic.
        arguments: What it was built with, `kept`.
        build: The same, for telling layers apart.
    """

    kind: type
    stage: Stage
    arguments: dict[str, Any]
    build: Build


class StageWrapper(EpisodeWrapper):
    """Runs a stage on one environment. A subclass calls `_use` once, from its `__init__`."""

    _unsaved: ClassVar[Collection[str]] = {"_stage", "_stage_readers"}

    def _use(self, transform: Stateful, seed: int | None = None) -> None:
        seed = optional_seed(self, seed)
        stage = Remembering(self._stage_name(transform), transform, seed)
        if stage.streams:
            stage.stream = self._random_stream()
        self._run(stage)

    def _stage_name(self, transform: Stateful) -> str:
        return type(self).__name__

    def _run(self, stage: Stage, as_bridge: bool = False) -> None:
        def reader(field: str, spec: SpecTree) -> Any:
            if field not in stage.reads:
                return None
            loose = as_bridge and field in ("reward", "discount")
            return Reader(spec, self, field, copy=as_bridge or field == "action", loose=loose).read

        given = stage.source_spec._replace(actions=stage.spec.actions)
        self._stage_readers = tuple(map(reader, FIELDS, given))
        self._stage, self._stage_state = stage, stage.init(())
        self._specs = copy_spec(stage.spec)

    def _parts(self) -> list[Part]:
        """What a batch or a pipeline takes of this layer."""
        kind, arguments = as_built(self, self._part_arguments())
        return [Part(kind, self._stage, arguments, self._how_built())]

    def _part_arguments(self) -> dict[str, Any]:
        """The arguments that build it again on its specs alone."""
        return arguments_of(self)

    def _step_source(self, action: ValueTree) -> TimeStep:
        if (read := self._stage_readers[1]) is None:
            return self._environment.step(action)
        stage, action, before = self._stage, read(action, ()), self._answers[0]
        mark = stage.mark(self._stage_state)
        try:
            self._stage_state, sent = stage.act(self._stage_state, action, _ALONE)
            return self._environment.step(sent)
        except Exception as error:
            if self._answers[0] == before:
                self._take_back(mark, action, is_refusal(error))
            raise

    def _take_back(self, mark: Any, action: ValueTree, refused: bool) -> None:
        """Forgets an action that was not taken, unless what failed was an earlier one."""
        stage = self._stage
        is_queued = sends_earlier_action(stage, mark, _ALONE)
        self._stage_state = stage.rewound(mark)
        if is_queued and refused:  # It would be refused again, whatever the agent did.
            self._answered()
        elif is_queued:
            with contextlib.suppress(Exception):
                self._stage_state, _ = stage.act(self._stage_state, action, _ALONE)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        if type(timestep) is not TimeStep:
            return like(timestep, *StageWrapper._on_first(self, plain(timestep)))
        if self._stage_readers[2] is not None:
            timestep = timestep._replace(reward=None, discount=None)
        if (read := self._stage_readers[0]) is not None:
            timestep = with_field(timestep, 3, read(timestep[3], ()))
        self._stage_state, timestep = self._stage.observe(self._stage_state, timestep)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if type(timestep) is not TimeStep:
            return like(timestep, *StageWrapper._on_step(self, plain(timestep)))
        observation, _, reward, discount = self._stage_readers
        if observation is not None and (value := observation(timestep[3], ())) is not timestep[3]:
            timestep = with_field(timestep, 3, value)
        if reward is not None:
            timestep = with_field(timestep, 1, reward(timestep[1], ()))
        if discount is not None:
            timestep = with_field(timestep, 2, discount(timestep[2], ()))
        self._stage_state, timestep = self._stage.observe(self._stage_state, timestep)
        return timestep

    def _on_reseed(self, seed: int) -> None:
        self._stage.reseed(self._stage_state, seed)

    def _get_state(self) -> Any:
        return super()._get_state(), self._stage.save_shared()

    def _set_state(self, state: Any) -> None:
        super()._set_state(state[0])
        self._stage.load_shared(state[1])


class StatefulWrapper(StageWrapper):
    """Applies a stateful transform of your own. `transforms.Stateful` has an example.

    Specs: whatever the transform says.

    >>> import numpy as np
    >>> from envkit import transforms
    >>> from envkit.testing import fakes
    >>> class Total(transforms.Stateful):
    ...     def init(self, batch_shape):
    ...         return np.zeros(batch_shape)
    ...     def observe(self, total, timestep):
    ...         total = total + timestep.reward
    ...         return total, timestep._replace(reward=total)
    >>> env = StatefulWrapper(fakes.CountingEnvironment(), Total)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(3)]
    [1.0, 3.0, 6.0]

    Args:
        environment: The environment to wrap.
        transform: A subclass of `Stateful`, or another function from the inner `EnvironmentSpec`
            to one.
        **arguments: Go to it, after the specs.
    """

    def __init__(
        self, environment: dm_env.Environment, transform: Callable[..., Stateful], **arguments: Any
    ) -> None:
        super().__init__(environment)
        built = transform(copy_spec(self._specs), **arguments) if callable(transform) else None
        if not isinstance(built, Stateful):
            raise TypeError(
                f"{type(self).__name__}: expected a subclass of transforms.Stateful, got "
                f"{transform!r:.60}. Give the class, and its arguments by keyword."
            )
        require_specs(type(built).__name__, built.source_spec, self._specs)
        self._use(built)

    def _stage_name(self, transform: Stateful) -> str:
        return type(transform).__name__


def require_specs(name: str, expected: EnvironmentSpec, found: EnvironmentSpec) -> None:
    if differences := diff(expected, found):
        raise SpecError(
            f"it was built for other specs ({'; '.join(differences)})",
            "Give it a source with the specs of its source_spec.",
        ).within(name)


def as_wrapper(item: Any) -> Any:
    """A subclass of `Stateful` as a function that wraps an environment; anything else as it is."""
    if isinstance(item, type) and issubclass(item, Stateful):
        return functools.partial(StatefulWrapper, transform=item)
    return item


def as_built(layer: Any, arguments: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    """The class that a file names for the layer, perhaps a user's transform, and its arguments."""
    if type(layer) is StatefulWrapper:
        kind = type(transform_of(layer))
        if getattr(arguments.get("transform"), "name", None) == kind.__name__:
            return kind, {key: value for key, value in arguments.items() if key != "transform"}
    return type(layer), arguments


def transform_of(layer: Any) -> Any:
    """The layer's stateful transform, if it has one."""
    return layer._stage.source() if isinstance(layer, StageWrapper) else None


def state_of(layer: StageWrapper) -> Any:
    return layer._stage_state
