"""A layer's transforms as they run, the same in an environment, a batch and a pipeline.

A stage takes values that have been read. One environment's step type is a `StepType`, and any
other is an array, whose library and shape are those of all values.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit._types import Indices, TimeStep, ValueTree
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.libraries import NUMPY, Library, library_of
from envkit.specs.rows import FieldRows, Rows
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Shape, copy_spec
from envkit.transforms.base import EnvironmentTransform, Identity, run_in


class Stage:
    """The base, which changes nothing.

    Attributes:
        name: The layer's, for errors.
        reads: The fields that must be read before they come in.
        streams: How many generators a row has.
        stream: If that is one, its place among the stack's.
        seed: The layer's own, if it has one.
        obstacle: Why it cannot leave its stack, if it cannot.
    """

    reads: Collection[str] = ()
    streams = 0
    stream = 0
    seed: int | None = None
    obstacle: str | None = None

    def __init__(self, name: str, source_spec: EnvironmentSpec, spec: EnvironmentSpec) -> None:
        self.name, self.source_spec, self.spec = name, source_spec, spec

    def init(self, lead: Shape, seed: int | None = None, otherwise: int | None = None) -> Any:
        """A state that later calls may write to, from `seed`, its own, or else `otherwise`."""
        return ()

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        return state, timestep

    def act(self, state: Any, action: ValueTree, rows: ActingRows) -> tuple[Any, ValueTree]:
        return state, action

    def mark(self, state: Any) -> Any:
        """What `rewound` needs to undo one `act`."""
        return state

    def rewound(self, mark: Any) -> Any:
        """The state as it was at `mark`, which stays fit for another use."""
        return mark

    def reseed(self, state: Any, seed: int, members: Indices | None = None) -> None:
        """Restarts the generators in `state`; those of `members`, each from `seed` itself."""

    def imported(self, state: Any, xp: Library, lead: Shape) -> Any:
        """A state of its own, in this library, from a tree of arrays that stays as it is."""
        return state

    def exported(self, state: Any, xp: Library) -> Any:
        """The reverse of `imported`."""
        return state

    def frozen_copy(self) -> Stage:
        """The same, with nothing in it that goes on changing."""
        return self

    def seeded(self, seed: int | None, shift: int = 0) -> Stage:
        """The same with another seed, unless that is None, and `shift` added to its stream."""
        return self

    def source(self) -> object:
        """The stateful transform that it was made of, if any."""
        return None

    def save_shared(self) -> Any:
        """For a snapshot: what is kept outside the state, for all rows together."""

    def load_shared(self, saved: Any) -> None:
        """The reverse of `save_shared`."""


class ActingRows(NamedTuple):
    """Where an action stands.

    Attributes:
        xp: Its library.
        lead: Its leading axes.
        active: The rows that are in an episode. No other draws a random number.
        skips: Whether the others hold placeholders, which no user's function should see.
    """

    xp: Library = NUMPY
    lead: Shape = ()
    active: Any = True
    skips: bool = False


@contextlib.contextmanager
def refusing_as(name: str) -> Iterator[None]:
    """Puts the layer's name on the refusal of a transform in it to be traced."""
    try:
        yield
    except UnsupportedError as error:
        inner, found, _ = str(error).partition(" cannot be traced")
        if not found or inner == name:
            raise
        text = str(error).replace(f"above={inner}", f"above={name}")
        raise UnsupportedError(f"{name}: {text}") from error.__cause__


class Fieldwise(Stage):
    """A stateless transform for each field. Each reads its own values.

    Attributes:
        transforms: The four.
    """

    def __init__(self, name: str, transforms: EnvironmentTransform) -> None:
        source = EnvironmentSpec(*(copy_spec(item.source_spec) for item in transforms))
        super().__init__(name, source, EnvironmentSpec(*(copy_spec(t.spec) for t in transforms)))
        self.transforms = transforms
        self._inner, self._outer = FieldRows.of(source, name), FieldRows.of(self.spec, name)
        self._changes = [type(transform) is not Identity for transform in transforms]

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        step_type, reward, discount, observation = timestep[:4]
        xp, lead = library_of(step_type), tuple(getattr(step_type, "shape", ()))
        if reward is not None and (self._changes[2] or self._changes[3]):
            moved = step_type != FIRST
            reward = self._on_rows(xp, 2, reward, lead, moved)
            discount = self._on_rows(xp, 3, discount, lead, moved)
        observation = self._applied(xp, 0, observation, lead)
        return state, tuple.__new__(
            type(timestep), (step_type, reward, discount, observation, *timestep[4:])
        )

    def act(self, state: Any, action: ValueTree, rows: ActingRows) -> tuple[Any, ValueTree]:
        if rows.skips:
            return state, self._on_rows(rows.xp, 1, action, rows.lead, rows.active)
        return state, self._applied(rows.xp, 1, action, rows.lead)

    def _applied(self, xp: Library, place: int, value: ValueTree, lead: Shape) -> ValueTree:
        if not self._changes[place]:
            return value
        transform, way = self.transforms[place], "invert" if place == 1 else "apply"
        try:
            if xp is NUMPY:
                return getattr(transform, way)(value, lead)
            with refusing_as(self.name):
                return run_in(xp, transform, way, value, lead)
        except SpecError as error:
            error.within(self.name, FIELDS[place])
            raise

    def _on_rows(
        self, xp: Library, place: int, value: ValueTree, lead: Shape, kept: Any
    ) -> ValueTree:
        """Transforms the rows that hold a value, and leaves the others blank."""
        if not self._changes[place]:
            return value
        source, target = self._inner[place], self._outer[place]
        source, target = (target, source) if place == 1 else (source, target)
        if xp is not NUMPY:
            return blanked(xp, target, self._applied(xp, place, value, lead), ~kept)
        if not NUMPY.may_hold(kept ^ True):
            return self._applied(xp, place, value, lead)
        kept = np.asarray(kept)
        count = int(np.count_nonzero(kept))
        moved = (
            self._applied(xp, place, source.take(value, kept), (count,))
            if count
            else target.blank(0)
        )
        return target.spread(moved, kept)


def blanked(xp: Library, rows: Rows, value: ValueTree, first: Any) -> ValueTree:
    """Rewards or discounts, with what FIRST carries in the rows of `first`."""
    pairs = zip(rows.flatten(value), rows.blanks, strict=True)
    return rows.unflatten([xp.select(first, np.array(blank), leaf) for leaf, blank in pairs])


class Series(Stage):
    """Stages one after another, from the source's side to the agent's."""

    reads = FIELDS

    def __init__(self, name: str, source_spec: EnvironmentSpec, stages: Sequence[Stage]) -> None:
        super().__init__(name, source_spec, stages[-1].spec if stages else source_spec)
        self.stages = list(stages)
        self.streams = sum(stage.streams for stage in stages)

    def init(self, lead: Shape, seed: int | None = None, otherwise: int | None = None) -> Any:
        return [stage.init(lead, seed, otherwise) for stage in self.stages]

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        for index, stage in enumerate(self.stages):
            state[index], timestep = stage.observe(state[index], timestep)
        return state, timestep

    def act(self, state: Any, action: ValueTree, rows: ActingRows) -> tuple[Any, ValueTree]:
        for index in reversed(range(len(state))):
            state[index], action = self.stages[index].act(state[index], action, rows)
        return state, action

    def mark(self, state: Any) -> Any:
        return [stage.mark(part) for stage, part in zip(self.stages, state, strict=True)]

    def rewound(self, mark: Any) -> Any:
        return [stage.rewound(part) for stage, part in zip(self.stages, mark, strict=True)]

    def reseed(self, state: Any, seed: int, members: Indices | None = None) -> None:
        for stage, part in zip(self.stages, state, strict=True):
            stage.reseed(part, seed, members)

    def imported(self, state: Any, xp: Library, lead: Shape) -> Any:
        return [
            stage.imported(part, xp, lead) for stage, part in zip(self.stages, state, strict=True)
        ]

    def exported(self, state: Any, xp: Library) -> Any:
        return [stage.exported(part, xp) for stage, part in zip(self.stages, state, strict=True)]
