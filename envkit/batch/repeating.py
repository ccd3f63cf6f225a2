"""`ActionRepeatWrapper` on a whole batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.batch.forwarding import WrappedBatch
from envkit.errors import UnsupportedError
from envkit.specs.namespaces import namespace
from envkit.specs.rows import FieldRows
from envkit.specs.timesteps import FIRST, MID
from envkit.transforms.sums import DiscountedSum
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
        own, first = self._field_rows, step_type == FIRST
        total, product = discounted_rows(summed, own, paid)
        reward = self._read_rows(own.rewards, total, first)
        return TimeStep(
            step_type, reward, self._read_rows(own.discounts, product, first), observation
        )

    def _get_state(self) -> Any:
        return self._inner.snapshot()

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state)


def discounted_rows(summed: DiscountedSum, rows: FieldRows, paid: Sequence[Any]) -> Any:
    """Each member's sum and product, for the rewards and discounts of several steps."""

    def turned(pair: Sequence[ValueTree]) -> Any:
        """With the members' axis last, one discount for each weighs a reward of any shape."""
        return tuple(
            field.unflatten([namespace(x).astype(x, np.float64).T for x in field.flatten(value)])
            for field, value in zip((rows.rewards, rows.discounts), pair, strict=True)
        )

    return turned(summed([turned(pair) for pair in paid]))
