"""How a worker steps its members: one by one, but for the outer layers that they have alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from envkit._types import TimeStep, ValueTree
from envkit.batch.faults import blame
from envkit.bridges.gym_rows import BareLoop, has_plain_arrays
from envkit.core.episode import EpisodeWrapper, follow, hears_notices
from envkit.core.extraction import has_only_transforms
from envkit.core.layer import links_of
from envkit.core.record import present_arguments
from envkit.core.stack import layers, undeclared_specs
from envkit.core.walking import walk
from envkit.core.wrapper import STEPPING
from envkit.errors import SpecError
from envkit.specs.environment import make_environment_spec
from envkit.specs.rows import FieldRows, Rows
from envkit.specs.structure import map_leaves
from envkit.specs.timesteps import (
    FIRST,
    LAST,
    MID,
    MID_ARRAY,
    STEP_TYPE,
    plain,
)
from envkit.transforms.chain import StepChain
from envkit.wrappers import CanonicalSpecWrapper, ConcatObservationWrapper, SinglePrecisionWrapper

_AGENT_READY = (CanonicalSpecWrapper, ConcatObservationWrapper, SinglePrecisionWrapper)


class Stepper:
    """Steps what lies beneath the members' agent-ready wrappers, and runs those as one chain.

    The wrappers stay on the members, in step with their sources, for `call`, `get` and snapshots.

    Args:
        members: A worker's.
        start: The first one's index in the batch.

    Attributes:
        listens: Whether any other layer hears when its episode is cut.
        outer: The rows of the members' own specs.
    """

    def __init__(self, members: Sequence[Any], start: int) -> None:
        stacks, depth = [layers(member) for member in members], 0
        has_true_specs = undeclared_specs(members[0]) is None
        while has_true_specs and _are_alike(stacks, depth):
            depth += 1
        self._start, self._wrappers = start, [stack[:depth] for stack in stacks]
        self._sources = [stack[depth] for stack in stacks]
        self._layers = [layer for stack in stacks for layer in stack[: depth + 1]]
        self._planned_for = self._layout()
        are_plain = all(map(has_plain_arrays, self._sources))
        self._bare_loop = BareLoop(self._sources[0]) if are_plain else None
        self.listens = any(hears_notices(x) for source in self._sources for x in walk(source))
        spec = make_environment_spec(self._sources[0])
        links = [link for layer in reversed(self._wrappers[0]) for link in links_of(layer)]
        self._chain, self._states = StepChain(spec, links), [()] * len(links)
        self._inner = rows = FieldRows.of(spec, "batch", loose=True)
        self.outer = FieldRows.of(self._chain.spec, "batch")
        self._blanks = rows.rewards.blank_row(), rows.discounts.blank_row()

    def is_current(self) -> bool:
        """False if a layer that it goes round has since been patched, or given another setting."""
        return self._layout() == self._planned_for

    def _layout(self) -> list[Any]:
        return [
            (vars(layer).keys().isdisjoint(STEPPING), links_of(layer)) for layer in self._layers
        ]

    def step(self, rows: list[int] | None, restart: list[bool], leaves: Sequence[Any]) -> TimeStep:
        """Takes the action's leaves for these members, or for all."""
        chosen: Sequence[int] = rows or range(len(self._sources))
        sources = [self._sources[row] for row in rows] if rows else self._sources
        actions = self.outer.actions.unflatten(leaves)
        if self._chain.acts:
            actions = self._through(self._chain.act, actions, chosen)
        done: list[Any] = []
        try:
            if self._bare_loop:
                timestep = self._bare_loop.step(sources, actions, restart, done)
            else:
                self._step_each(sources, actions, restart, done)
        except Exception as error:
            raise blame(self._start + chosen[len(done)], error) from error
        if not self._bare_loop:
            timestep = self._stacked(done, chosen)
        if self._states:
            step_types = timestep.step_type.tobytes()
            for place in (timestep.step_type != MID_ARRAY).nonzero()[0].tolist():
                follow(self._wrappers[chosen[place]], step_types[place] != LAST)
            # These links have no state, and keep a FIRST row's reward 0 and its discount 1.
            _, *values = self._through(self._chain.observe, (MID, *timestep[1:]), chosen)
            timestep = TimeStep(timestep.step_type, *values)
        return timestep

    def _step_each(
        self, sources: Sequence[Any], actions: ValueTree, restart: list[bool], done: list[Any]
    ) -> None:
        rows = self._inner.actions
        moves = rows.split(rows.flatten(actions), len(sources))
        for source, restarts, action in zip(sources, restart, moves, strict=True):
            timestep = source.reset() if restarts else source.step(action)
            if type(timestep) is not TimeStep:
                timestep = plain(timestep)
            is_first = timestep.step_type == FIRST
            done.append((FIRST, *self._blanks, timestep.observation) if is_first else timestep)

    def _stacked(self, timesteps: list[Any], chosen: Sequence[int]) -> TimeStep:
        step_types, rewards, discounts, observations = zip(*timesteps, strict=True)
        return TimeStep(
            np.frombuffer(bytearray(step_types), STEP_TYPE.dtype),
            self._stack(self._inner.rewards, rewards, chosen),
            self._stack(self._inner.discounts, discounts, chosen),
            self._stack(self._inner.observations, observations, chosen),
        )

    def _stack(self, rows: Rows, values: Sequence[Any], chosen: Sequence[int]) -> ValueTree:
        try:
            return rows.unflatten(rows.stack(values))
        except SpecError:
            self._blame(chosen, lambda place: rows.read_one(values[place]))
            raise

    def _through(self, way: Callable[..., Any], value: Any, chosen: Sequence[int]) -> Any:
        """What the chain's `act` or `observe` makes of all the rows."""

        def alone(place: int) -> None:
            way(
                self._states,
                map_leaves(lambda _, x: x[place : place + 1] if np.ndim(x) else x, value),
                (1,),
            )

        try:
            return way(self._states, value, (len(chosen),))[1]
        except SpecError:
            self._blame(chosen, alone)
            raise

    def _blame(self, chosen: Sequence[int], attempt: Callable[[int], object]) -> None:
        """Tries again row by row, to name the member."""
        for place, row in enumerate(chosen):
            try:
                attempt(place)
            except SpecError as error:
                raise blame(self._start + row, error) from error


def _are_alike(stacks: Sequence[Sequence[Any]], depth: int) -> bool:
    """Whether each stack has the same agent-ready wrapper there, on the same specs."""

    def described(layer: Any) -> Any:
        if type(layer) not in _AGENT_READY or not has_only_transforms(layer):
            return None
        if not isinstance(layer.environment, EpisodeWrapper):  # That copies the source's values.
            return None
        # Rescaling may hide that two sources have other bounds.
        return type(layer), repr(present_arguments(layer)), links_of(layer)[0].transform.source_spec

    first = described(stacks[0][depth])
    return first is not None and all(described(stack[depth]) == first for stack in stacks[1:])
