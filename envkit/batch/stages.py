"""How each kind of wrapper that can go on a whole batch treats its rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.step_types import FIRST, LAST
from envkit.core.layer import FieldFunctions, TransformWrapper, has_stock_hooks
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.rows import FieldRows, Rows
from envkit.wrappers.frame_stacking import FrameStackingWrapper, buffers_of
from envkit.wrappers.step_limit import StepLimitWrapper, counter_of


class Stage:
    """One wrapper's logic over all rows.

    Args:
        model: The ordinary wrapper, built on specs alone.
        inner: The rows of the batch inside.
        outer: The rows of the wrapped batch.
        size: The number of members.

    Attributes:
        state: What a snapshot copies.
    """

    state: Any = None

    def __init__(self, model: Any, inner: FieldRows, outer: FieldRows, size: int) -> None:
        self._inner, self._outer, self._size = inner, outer, size
        self._prepare(model)

    def _prepare(self, model: Any) -> None:
        """Takes the logic out of the wrapper."""

    def start(self, observation: ValueTree, members: Indices) -> ValueTree:
        """The first observations of `members`, who have been reset."""
        return observation

    def act(self, actions: ValueTree, restart: Mask) -> ValueTree:
        """The actions to send on. Those of the rows in `restart` are placeholders."""
        return actions

    def observe(self, timestep: TimeStep) -> TimeStep:
        return timestep


class _Transformed(Stage):
    def _prepare(self, model: TransformWrapper) -> None:
        self._functions = FieldFunctions(model, model.transforms)
        self._owner = type(model).__name__

    def start(self, observation: ValueTree, members: Indices) -> ValueTree:
        return self._applied("observation", observation, len(members))

    def act(self, actions: ValueTree, restart: Mask) -> ValueTree:
        return self._on_rows("action", self._outer.actions, self._inner.actions, actions, restart)

    def observe(self, timestep: TimeStep) -> TimeStep:
        step_type, reward, discount, observation = timestep
        inner, outer, first = self._inner, self._outer, step_type == FIRST
        return TimeStep(
            step_type,
            self._on_rows("reward", inner.rewards, outer.rewards, reward, first),
            self._on_rows("discount", inner.discounts, outer.discounts, discount, first),
            self._applied("observation", observation, self._size),
        )

    def _applied(self, field: str, value: ValueTree, count: int) -> ValueTree:
        function = getattr(self._functions, field)
        try:
            return value if function is None else function(value, (count,))
        except SpecError as error:
            error.within(self._owner, field)
            raise

    def _on_rows(
        self, field: str, source: Rows, target: Rows, value: ValueTree, skipped: Mask
    ) -> ValueTree:
        """Transforms the rows that hold a value. The function never sees a placeholder."""
        if getattr(self._functions, field) is None:
            return value
        count = self._size - int(np.count_nonzero(skipped))
        if count == self._size:
            return self._applied(field, value, count)
        if not count:
            return target.blank(self._size)
        kept = ~skipped
        return target.spread(self._applied(field, source.take(value, kept), count), kept)


class _Stacked(Stage):
    def _prepare(self, model: FrameStackingWrapper) -> None:
        self.state = buffers_of(model)
        # Gives every buffer its rows, so that any member can be the first to be reset.
        self._pushed(self._inner.observations.blank(self._size), np.ones(self._size, bool))

    def start(self, observation: ValueTree, members: Indices) -> ValueTree:
        pairs = zip(self.state, self._inner.observations.flatten(observation), strict=True)
        return self._outer.observations.unflatten([b.restart(members, leaf) for b, leaf in pairs])

    def observe(self, timestep: TimeStep) -> TimeStep:
        return TimeStep(*timestep[:3], self._pushed(timestep[3], timestep[0] == FIRST))

    def _pushed(self, observation: ValueTree, first: Mask) -> ValueTree:
        pairs = zip(self.state, self._inner.observations.flatten(observation), strict=True)
        return self._outer.observations.unflatten([b.push(leaf, first) for b, leaf in pairs])


class _Limited(Stage):
    def _prepare(self, model: StepLimitWrapper) -> None:
        self.state = counter_of(model)
        self.state.step(np.ones(self._size, bool))

    def start(self, observation: ValueTree, members: Indices) -> ValueTree:
        self.state.steps[members] = 0
        return observation

    def observe(self, timestep: TimeStep) -> TimeStep:
        timestep.step_type[self.state.step(timestep.step_type == FIRST)] = LAST
        return timestep


_STAGES: dict[type, type[Stage]] = {
    TransformWrapper: _Transformed,
    FrameStackingWrapper: _Stacked,
    StepLimitWrapper: _Limited,
}


def stage_for(kind: type) -> type[Stage]:
    for base, stage in _STAGES.items():
        if has_stock_hooks(kind, base, "reset", "step"):
            return stage
    raise UnsupportedError(
        f"{kind.__name__} cannot wrap a whole batch: only stateless transforms, frame stacking and "
        f"step limits can. Put it on the members: batch.make(..., wrappers=[{kind.__name__}])."
    )
