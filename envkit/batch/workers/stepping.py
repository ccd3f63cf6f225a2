"""How a worker steps its members: each whole, or their sources alone and then all rows at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import DiscreteArray

from envkit._types import TimeStep, ValueTree
from envkit.batch.faults import blame
from envkit.bridges import gym_rows
from envkit.core.bridge import Bridge
from envkit.core.episode import follow
from envkit.core.record import arguments_of
from envkit.core.stack import layers, undeclared_specs
from envkit.errors import SpecError
from envkit.specs.bounds import is_float
from envkit.specs.comparison import equal
from envkit.specs.environment import FIELDS, make_environment_spec
from envkit.specs.rows import FieldRows, Rows
from envkit.specs.step_types import FIRST, LAST, MID, STEP_TYPE
from envkit.specs.structure import Structure, ValueFunction
from envkit.specs.timesteps import plain
from envkit.transforms.base import Chain, function_of
from envkit.wrappers import CanonicalSpecWrapper, ConcatObservationWrapper, SinglePrecisionWrapper

_AGENT_READY = (CanonicalSpecWrapper, ConcatObservationWrapper, SinglePrecisionWrapper)


class Whole:
    """Steps each member through all its layers. `start` is the first one's index in the batch."""

    def __init__(self, members: Sequence[Any], start: int) -> None:
        self._members, self._start = members, start
        self._rows = rows = FieldRows.of(make_environment_spec(members[0]), "batch", loose=True)
        self._blanks = [item.unflatten(item.blanks) for item in (rows.rewards, rows.discounts)]

    def step(self, restart: list[bool], actions: Sequence[Any], out: Any = None) -> list[Any]:
        """Takes the action's leaves, and returns the timestep's.

        `out` has an array for each of those, which may be written to and returned.
        """
        members, rows = self._members, self._rows
        timesteps: list[Any] = []
        try:
            moves = rows.actions.split(actions, len(members))
            for member, restarts, action in zip(members, restart, moves, strict=True):
                timestep = member.reset() if restarts else member.step(action)
                if type(timestep) is not TimeStep:
                    timestep = plain(timestep)
                is_first = timestep[0] == FIRST
                timesteps.append((FIRST, *self._blanks, timestep[3]) if is_first else timestep)
        except Exception as error:
            raise blame(self._start + len(timesteps), error) from error
        step_types, rewards, discounts, observations = zip(*timesteps, strict=True)
        return [
            np.frombuffer(bytearray(step_types), STEP_TYPE.dtype),
            *self._stack(rows.rewards, rewards),
            *self._stack(rows.discounts, discounts),
            *self._stack(rows.observations, observations),
        ]

    def _stack(self, rows: Rows, values: Any) -> list[Any]:
        try:
            return rows.stack(values)
        except SpecError:
            for index, value in enumerate(values, self._start):
                try:
                    rows.read_one(value)
                except SpecError as error:
                    raise blame(index, error) from error
            raise


class BareGym:
    """Steps the sources of `GymWrapper`s, and writes their values straight in the members' dtypes.

    That is all that the wrappers do to them. Like `Lifted`, it keeps those in step.
    """

    def __init__(self, stacks: Sequence[Sequence[Any]], start: int) -> None:
        self._bridges, self._start = [stack[-1] for stack in stacks], start
        self._wrappers = [stack[:-1] for stack in stacks]
        spec = make_environment_spec(stacks[0][0])
        leaves = (STEP_TYPE, spec.rewards, spec.discounts, spec.observations)
        self._columns = [((len(stacks), *leaf.shape), leaf.dtype) for leaf in leaves]
        # A discrete action has been read, and reaches the source as a Python int.
        is_index = isinstance(spec.actions, DiscreteArray)
        self._act = None if is_index else _function(stacks[0], 1)

    def step(self, restart: list[bool], actions: Sequence[Any], out: Any = None) -> list[Any]:
        out = out or [np.empty(*column) for column in self._columns]
        moves = actions[0] if self._act is None else self._act(actions[0], (len(restart),))
        rewards: list[float] = []
        try:
            boundaries = gym_rows.step_all(self._bridges, moves, restart, out, rewards)
        except Exception as error:
            raise blame(self._start + len(rewards), error) from error
        for row, is_first in boundaries:
            follow(self._wrappers[row], is_first)
        return out


def _function(stack: Sequence[Any], place: int) -> ValueFunction | None:
    """One function for what the stack's wrappers do to a field, or None if that is nothing."""
    parts = (layer.transforms[place] for layer in reversed(stack[:-1]))
    chain = Chain(make_environment_spec(stack[-1])[place], *parts)
    return function_of(chain, "invert" if place == 1 else "apply")


class Lifted:
    """Steps the bridges, and applies the agent-ready wrappers' transforms to all rows in one call.

    The wrappers stay on the members, in step with their bridges, for `call`, `get` and snapshots.
    """

    def __init__(self, stacks: Sequence[Sequence[Any]], start: int) -> None:
        self._inner = Whole([stack[-1] for stack in stacks], start)
        self._start, self._lead = start, (len(stacks),)
        self._wrappers = [stack[:-1] for stack in stacks]
        outer, source = (make_environment_spec(stacks[0][place]) for place in (0, -1))
        given, made = source._replace(actions=outer.actions), outer._replace(actions=source.actions)
        self._fields = [
            (_function(stacks[0], i), Structure(given[i]), Structure(made[i])) for i in range(4)
        ]

    def step(self, restart: list[bool], actions: Sequence[Any], out: Any = None) -> list[Any]:
        columns = self._inner.step(restart, self._through(1, actions))
        step_types = columns[0].tobytes()
        if step_types.count(MID) < len(step_types):
            for wrappers, step_type in zip(self._wrappers, step_types, strict=True):
                if step_type != MID:
                    follow(wrappers, step_type != LAST)
        results, at = columns[:1], 1
        for place in (2, 3, 0):
            end = at + len(self._fields[place][1].leaves)
            results += self._through(place, columns[at:end])
            at = end
        return results

    def _through(self, place: int, leaves: Sequence[Any]) -> Sequence[Any]:
        function, given, made = self._fields[place]
        if function is None:
            return leaves
        try:
            return made.flatten(function(given.unflatten(leaves), self._lead))
        except SpecError:
            for row in range(*self._lead):
                self._blame(row, place, given.unflatten([leaf[row] for leaf in leaves]))
            raise

    def _blame(self, row: int, place: int, value: ValueTree) -> None:
        """Raises the error that the member's own wrappers would have, if any."""
        wrappers = self._wrappers[row]
        for layer in wrappers if place == 1 else reversed(wrappers):
            transform = layer.transforms[place]
            try:
                value = (transform.invert if place == 1 else transform.apply)(value, ())
            except SpecError as error:
                raise blame(self._start + row, error.within(layer, FIELDS[place])) from error


def _is_alike(stack: Sequence[Any], first: Sequence[Any]) -> bool:
    """Rescaling may hide that two sources have other bounds."""
    return (
        [*map(type, stack)] == [*map(type, first)]
        and repr([*map(arguments_of, stack[:-1])]) == repr([*map(arguments_of, first[:-1])])
        and equal(make_environment_spec(stack[-1]), make_environment_spec(first[-1]))
    )


def stepper(members: Sequence[Any], start: int, owned: bool) -> Whole | BareGym | Lifted:
    """The fastest way that gives the same values. `owned` members were built from a name alone."""
    stacks = [layers(member) for member in members]
    bridges = [stack[-1] for stack in stacks]
    is_liftable = (
        owned
        and undeclared_specs(members[0]) is None
        and all(isinstance(bridge, Bridge) for bridge in bridges)
        and all(type(layer) in _AGENT_READY for layer in stacks[0][:-1])
        and all(_is_alike(stack, stacks[0]) for stack in stacks[1:])
    )
    if not is_liftable:
        return Whole(members, start)
    ours, theirs = members[0].observation_spec(), bridges[0].observation_spec()
    if (
        all(map(gym_rows.has_plain_arrays, bridges))
        and ours.shape == theirs.shape
        # An assignment casts floats as the wrappers do. Integers must be checked.
        and (ours.dtype == theirs.dtype or is_float(theirs))
    ):
        return BareGym(stacks, start)
    return Lifted(stacks, start) if len(stacks[0]) > 1 else Whole(members, start)
