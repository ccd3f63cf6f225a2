"""Stateful transforms that hand a value on later than it came."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from envkit._types import SpecTree
from envkit.errors import SpecError
from envkit.specs.casting import Caster
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.libraries import Library
from envkit.specs.step_types import FIRST, LAST
from envkit.specs.structure import Shape, Structure
from envkit.transforms.stateful import MAX_BYTES, OnField, blank, size_of
from envkit.transforms.sums import RewardSum


class Delay(OnField):
    """Hands one field on `delay` values late. Until then, the episode's first stands in."""

    # The slots that an episode reads are those that it has written.
    keeps: Collection[str] = ("ring",)

    def __init__(
        self, spec: EnvironmentSpec, field: str, delay: int, changed: SpecTree = None
    ) -> None:
        super().__init__(spec, field, changed)
        self._delay = delay
        self.history_bytes = size_of(self.structure.leaves) * (delay + 1)
        if self.history_bytes > MAX_BYTES:
            raise SpecError(f"{delay} steps of it take over 2 GiB", "Give a shorter delay.")

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        lead = (*batch_shape, self._delay + 1)
        ring = [blank(leaf, lead) for leaf in self.structure.leaves]
        return {"count": np.zeros(batch_shape, np.int64), "ring": ring}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        count, ring, size = state["count"], state["ring"], self._delay + 1
        due = (count - self._delay) * (count > self._delay) % size
        for index, leaf in enumerate(leaves):
            ring[index] = xp.put_slot(ring[index], count % size, leaf)
            leaves[index] = xp.get_slot(ring[index], due)
        state["count"] = count + 1


class RewardDelay(Delay):
    """Pays each reward `delay` steps late, and at LAST all that are still queued."""

    # LAST pays every slot, so an episode begins with empty ones.
    keeps = ()

    def __init__(self, spec: EnvironmentSpec, delay: int) -> None:
        sums = RewardSum("", spec.rewards, delay + 1, empty=True).spec
        super().__init__(spec, "reward", delay, sums if delay else None)
        self._casts = _reward_casters(sums)

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        if not self._delay:
            return
        super().change(state, leaves, step_type, xp)
        ends, rows = step_type == LAST, (slice(None),) * state["count"].ndim
        for index, ring in enumerate(state["ring"]):
            paid = xp.astype(leaves[index], np.float64)
            if xp.may_hold(ends):
                # One by one, as the spec's bounds are added, so that the sum rounds within them.
                queued = xp.astype(ring, np.float64)
                total = sum(queued[(*rows, slot)] for slot in range(self._delay + 1))
                paid = xp.select(ends, total, paid)
            leaves[index] = self._casts[index].cast(paid, xp)


def _reward_casters(spec: SpecTree) -> list[Caster]:
    return [Caster(leaf.dtype, path, "", "reward") for path, leaf in Structure(spec).items()]


class LumpSum(OnField):
    """Pays the sum of rewards every `period` steps and at LAST. With None, at LAST only."""

    def __init__(self, spec: EnvironmentSpec, period: int | None) -> None:
        sums = RewardSum("", spec.rewards, period, empty=True).spec
        super().__init__(spec, "reward", None if period == 1 else sums)
        self._period = period
        self._casts = _reward_casters(sums)

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        totals = [np.zeros(batch_shape + leaf.shape) for leaf in self.structure.leaves]
        return {"totals": totals, "waited": np.zeros(batch_shape, np.int64)}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        if self._period == 1:
            return
        waited, totals = state["waited"] + (step_type != FIRST), state["totals"]
        pays = (waited == (self._period or -1)) | (step_type == LAST)
        for index, leaf in enumerate(leaves):
            total = totals[index] + xp.astype(leaf, np.float64)
            zero = xp.constant(np.zeros(total.shape))
            leaves[index] = self._casts[index].cast(xp.select(pays, total, zero)[()], xp)
            totals[index] = xp.select(pays, zero, total)
        state["waited"] = waited * ~pays
