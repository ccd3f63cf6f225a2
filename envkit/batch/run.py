"""Adjacent layers of a batch, which step any of its members as one chain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.specs.timesteps import LAST
from envkit.transforms.chain import StepChain
from envkit.transforms.links import Link


class Cell:
    """A link, and its state with a row for each member."""

    def __init__(self, link: Link, state: Any) -> None:
        self.link, self.state = link, state
        # The state, for as long as no snapshot or transform can hold its arrays too.
        self._private: Any = None

    def rows(self, members: Indices) -> Any:
        return map_leaves(lambda _, column: column[members], self.state)

    def put(self, members: Indices, rows: Any) -> None:
        if self._private is not self.state:
            self._private = self.state = map_leaves(lambda _, column: column.copy(), self.state)
        pairs = zip(leaves_with_paths(self.state), leaves_with_paths(rows), strict=True)
        for (_, column), (_, part) in pairs:
            column[members] = part

    def shared(self) -> Any:
        """The state, which will never be written to again."""
        self._private = None
        return self.state

    def restore(self, state: Any) -> None:
        self.state, self._private = state, None


class BatchRun:
    """Runs the links of `cells`, from the innermost, on the batch `source`."""

    def __init__(self, source: BatchEnvironment, cells: Sequence[Cell]) -> None:
        self.source, self._cells, self._roster = source, cells, source._roster
        self._chain = StepChain(source._specs, [cell.link for cell in cells])
        self._may_cut = any("step_type" in cell.link.transform.changes for cell in cells)

    def start(self, members: Indices) -> TimeStep:
        self._chain.require_statistics()
        return self._observe(members, self.source._start(members))

    def send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        chain = self._chain
        chain.require_statistics()
        if not chain.acts:
            return self.source._send(members, actions, restart)
        states, idle = self._states(members), restart if np.count_nonzero(restart) else None
        try:
            acted, sent = chain.act(states, actions, members.shape, ~restart, idle)
            self.source._send(members, sent, restart)
        except Exception:
            # A member that kept the refused action would send it again, whatever came next.
            self._roster.ended[members] |= chain.sends_earlier_action(
                states, actions, members.shape
            )
            raise
        return self._keep(members, states, acted)

    def receive(self, members: Indices) -> TimeStep:
        given = self.source._receive(members)
        timestep = self._observe(members, given)
        if self._may_cut and np.count_nonzero(differ := timestep.step_type != given.step_type):
            self.source._cut(members[differ & (timestep.step_type == LAST)])
        return timestep

    def _observe(self, members: Indices, timestep: TimeStep) -> TimeStep:
        states = self._states(members)
        observed, timestep = self._chain.observe(states, timestep, members.shape)
        self._keep(members, states, observed)
        return timestep

    def _states(self, members: Indices) -> list[Any]:
        if members is self._roster.everyone:
            return [cell.state for cell in self._cells]
        return [cell.rows(members) for cell in self._cells]

    def _keep(self, members: Indices, old: list[Any], new: list[Any]) -> None:
        is_whole = members is self._roster.everyone
        for cell, before, state in zip(self._cells, old, new, strict=True):
            if is_whole:
                cell.state = state
            elif state is not before:
                cell.put(members, state)
