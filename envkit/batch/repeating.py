"""`ActionRepeatWrapper` on a whole batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.batch.forwarding import WrappedBatch
from envkit.errors import UnsupportedError
from envkit.specs.rows import Rows
from envkit.specs.step_types import FIRST, MID
from envkit.wrappers.action_repeat import sum_of


class RepeatedBatch(WrappedBatch):
    """Steps the members again and again, but for those whose episode has just begun or ended."""

    def __init__(self, inner: BatchEnvironment, model: Any) -> None:
        inner._require_holds(f"{type(model).__name__} on a whole batch")
        super().__init__(inner, model)

    def _start(self, members: Indices) -> TimeStep:
        return self._first(self._inner._start(members).observation, len(members))

    def _send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        rows = self._field_rows.actions
        self._inner._send(members, rows.read(actions, len(members)), restart)
        self._sent.put(members, rows.flatten(actions))

    def _ready(self, count: int) -> Indices:
        raise UnsupportedError(
            f"receive_ready cannot pass {self._label()} on a whole batch. Put that on the members: "
            "batch.make(..., wrappers=[...])."
        )

    def _receive(self, members: Indices) -> TimeStep:
        inner, rows, summed = self._inner, self._inner._field_rows, sum_of(self._model)
        actions = rows.actions.unflatten(self._sent.take(members))
        step_type, reward, discount, observation = inner._receive(members)
        paid = [(reward, discount)]
        while len(paid) < summed.terms and np.count_nonzero(goes_on := step_type == MID):
            chosen = members if goes_on.all() else members[goes_on]
            inner._send(chosen, rows.actions.take(actions, goes_on), np.zeros(len(chosen), bool))
            more = inner._receive(chosen)
            step_type[goes_on] = more.step_type
            rows.observations.put(observation, goes_on, more.observation)
            pairs = (rows.rewards, more.reward), (rows.discounts, more.discount)
            paid.append(tuple(field.spread(value, goes_on) for field, value in pairs))
        # With the members' axis last, one discount for each weighs a reward of any shape.
        total, product = summed(
            [(_turned(rows.rewards, r), _turned(rows.discounts, d)) for r, d in paid]
        )
        own, first = self._field_rows, step_type == FIRST
        reward = self._read_rows(own.rewards, _turned(own.rewards, total), first)
        discount = self._read_rows(own.discounts, _turned(own.discounts, product), first)
        return TimeStep(step_type, reward, discount, observation)

    def _get_state(self) -> Any:
        return self._inner.snapshot()

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state)


def _turned(rows: Rows, value: ValueTree) -> ValueTree:
    return rows.unflatten([np.asarray(leaf, np.float64).T for leaf in rows.flatten(value)])
