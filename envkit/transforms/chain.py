"""Runs transforms one after another, for an environment, a batch or a pipeline alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from envkit._types import TimeStep, ValueTree
from envkit.errors import SpecError, UntraceableError
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.namespaces import NUMPY, namespace
from envkit.specs.rows import BLANKS, Rows
from envkit.specs.structure import Shape
from envkit.specs.timesteps import FIRST
from envkit.transforms.links import Link
from envkit.transforms.stateful import Fields

_OBSERVATION = TimeStep._fields.index("observation")
_new_tuple = tuple.__new__
Function = Callable[..., Any]


class StepChain:
    """The links of adjacent layers, from the source's side to the agent's.

    It takes values that have been read, and a list with a state for each link. One environment's
    step type is a `StepType`. Any other is an array of `batch_shape`, as all values begin.
    """

    def __init__(self, source_spec: EnvironmentSpec, links: Sequence[Link]) -> None:
        self.source_spec, self.links = source_spec, tuple(links)
        self.spec = links[-1].transform.spec if links else source_spec
        self._known_rows: dict[tuple[int, str], tuple[Rows, Rows]] = {}
        # The calls that a step makes, each after its link's place. A stateless function changes
        # the action, or the timestep's field of that index. Any other takes its link's state.
        self._inward: list[tuple[int, bool, Function]] = []
        self._outward: list[tuple[int, int | None, Function]] = []
        for place, link in enumerate(self.links):
            stateless = link.transform.functions if isinstance(link.transform, Fields) else {}
            if link.transform.acts or "action" in stateless:
                function = stateless.get("action", link.act)
                self._inward.insert(0, (place, link.transform.acts, function))
            if link.transform.observes:
                self._outward.append((place, None, link.observe))
            for index, field in enumerate(TimeStep._fields):
                if field in stateless:
                    self._outward.append((place, index, stateless[field]))
        self.acts = bool(self._inward)

    def init(self, batch_shape: Shape, seed: int | None = None) -> list[Any]:
        """New states. A random link draws from `seed`, or else from its own."""
        return [link.init(batch_shape, link.seed if seed is None else seed) for link in self.links]

    def makes_new_arrays(self, field: str) -> bool:
        """Whether the first link to change the field makes new arrays of all its leaves."""
        for link in self.links[:: -1 if field == "action" else 1]:
            if field in link.transform.changes or link.transform.acts:
                return field in link.transform.changes and link.transform.makes_new_arrays(field)
        return False

    def require_statistics(self) -> None:
        for link in self.links:
            if link.frozen:
                link.require_statistics()

    def act(
        self,
        states: list[Any],
        action: ValueTree,
        batch_shape: Shape,
        running: Any = True,
        idle: Any = None,
    ) -> tuple[list[Any], ValueTree]:
        """The next states, and the source's action for the agent's.

        Args:
            states: They stay as they are, so that a refused action needs no undoing.
            action: The agent's.
            batch_shape: Its leading axes.
            running: The rows that are in an episode.
            idle: The rows that hold a placeholder and no action, if there are any.
        """
        states = [*states]
        try:
            for place, is_stateful, function in self._inward:
                if is_stateful:
                    states[place], action = function(states[place], action, running)
                    if idle is not None:
                        action = self._rows(place, "action")[1].blanked(action, idle)
                elif idle is None:
                    action = function(action, batch_shape)
                else:
                    action = self._without(idle, place, "action", function, action, batch_shape)
        except (SpecError, UntraceableError) as error:
            raise self._named(error, place, "action") from error.__cause__
        return states, action

    def observe(
        self, states: list[Any], timestep: Sequence[Any], batch_shape: Shape
    ) -> tuple[list[Any], TimeStep]:
        """The next states, and the agent's timestep for the source's.

        FIRST restarts its row's states. It comes in, and stays, with reward 0 and discount 1.
        """
        values, states = [*timestep], [*states]
        first = values[0] == FIRST
        restarts = first is not False and namespace(first).may_hold(first)
        if restarts:
            for place, link in enumerate(self.links):
                if not link.transform.forgets_at_first:
                    states[place] = _restarted(states[place], link.fresh, first)
        try:
            for place, index, function in self._outward:
                if index is None:
                    states[place], values[:] = function(states[place], _new_tuple(TimeStep, values))
                    if restarts:
                        self._blank_first(place, values, first)
                elif restarts and index != _OBSERVATION:
                    field, value = TimeStep._fields[index], values[index]
                    values[index] = self._without(first, place, field, function, value, batch_shape)
                else:
                    values[index] = function(values[index], batch_shape)
        except (SpecError, UntraceableError) as error:
            field = self.links[place].transform.field if index is None else TimeStep._fields[index]
            raise self._named(error, place, field) from error.__cause__
        return states, _new_tuple(TimeStep, values)

    def sends_earlier_action(
        self, states: list[Any], action: ValueTree, batch_shape: Shape = ()
    ) -> Any:
        """For each row: whether `act` sends on an action that a link had kept, and not `action`."""
        earlier = np.zeros(batch_shape, bool)
        delaying = [place for place, link in enumerate(self.links) if link.transform.delays_actions]
        for place, is_stateful, function in self._inward:
            if not delaying or place < delaying[0]:
                break
            try:
                if is_stateful:
                    _, sent = function(states[place], action, True)
                else:
                    sent = function(action, batch_shape)
            except Exception:  # The step failed here, so no link beneath had its turn.
                break
            if place in delaying:
                earlier |= self._differ(place, action, sent, batch_shape)
            action = sent
        return earlier

    def _differ(self, place: int, given: ValueTree, sent: ValueTree, batch_shape: Shape) -> Any:
        before, after = self._rows(place, "action")
        pairs = [*zip(before.flatten(given), after.flatten(sent), strict=False)]
        rows = (
            any(not np.array_equal(a[i], b[i]) for a, b in pairs) for i in np.ndindex(batch_shape)
        )
        return np.reshape([*rows], batch_shape)

    def _blank_first(self, place: int, values: list[Any], first: Any) -> None:
        for field in ("reward", "discount"):
            if field in self.links[place].transform.changes:
                index = TimeStep._fields.index(field)
                values[index] = self._rows(place, field)[1].blanked(values[index], first)

    def _without(
        self, rows: Any, place: int, field: str, function: Any, value: ValueTree, batch_shape: Shape
    ) -> ValueTree:
        """A stateless function's result, with blanks in `rows`, which hold no value."""
        given, made = self._rows(place, field)
        if rows is True:
            return made.blank_row()
        if field in self.links[place].transform.exact or namespace(rows) is not NUMPY:
            return made.blanked(function(value, batch_shape), rows)
        # A user's function must not see a placeholder.
        count = int(np.count_nonzero(~rows))
        result = function(given.take(value, ~rows), (count,)) if count else made.blank(0)
        return made.spread(result, ~rows)

    def _rows(self, place: int, field: str) -> tuple[Rows, Rows]:
        """The rows of a field as they come into a link, and as they leave it."""
        if (place, field) not in self._known_rows:
            transform, index = self.links[place].transform, FIELDS.index(field)
            inner, outer = (
                Rows(spec[index], blank=BLANKS[index])
                for spec in (transform.source_spec, transform.spec)
            )
            self._known_rows[place, field] = (outer, inner) if field == "action" else (inner, outer)
        return self._known_rows[place, field]

    def _named(self, error: Exception, place: int, field: str) -> Exception:
        name = self.links[place].name
        if isinstance(error, SpecError):
            return error.within(name, field)
        return UntraceableError(name, error.args[1])


def _restarted(state: Any, fresh: Any, first: Any) -> Any:
    """`state`, with `fresh` in the rows of the mask `first`."""
    if fresh is None:
        return state
    if isinstance(fresh, tuple):
        return tuple(_restarted(*pair, first) for pair in zip(state, fresh, strict=True))
    return namespace(state).select(first, fresh, state)
