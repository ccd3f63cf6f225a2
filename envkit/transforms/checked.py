"""Holds a user's stateful transform to its specs, so that it can run as envkit's own do."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env import StepType

from envkit._arguments import whole_number
from envkit._declarations import overrides
from envkit._types import TimeStep, ValueTree
from envkit.errors import SpecError, blaming
from envkit.specs.environment import FIELDS
from envkit.specs.namespaces import NUMPY, Namespace, namespace
from envkit.specs.reading import Reader
from envkit.specs.structure import Shape
from envkit.specs.timesteps import FIRST, STEP_TYPE
from envkit.transforms.base import in_numpy
from envkit.transforms.functions import spec_of
from envkit.transforms.stateful import Exact, Stateful
from envkit.transforms.windows import MAX_FRAMES

_INIT_FIX = "Give each array of init the leading axes, as np.zeros((*batch_shape, 3)) does."
_STEP_FIX = (
    "Return the state first and the value second, and keep the state as init made it: "
    "in structure, in kind of number, and in shape, with its leading axes."
)


class Checked(Exact):
    """Gives `inner` copies, and casts and copies what it returns.

    Its state is a marker, which has the library and the leading axes, and then `inner`'s leaves.
    """

    def __init__(self, inner: Stateful) -> None:
        super().__init__(inner.source_spec, inner.spec)
        self.inner, self._name = inner, type(inner).__name__
        self.acts = self.delays_actions = overrides(inner, Stateful, "act")
        if inner.looks_back is not None:
            self.looks_back = whole_number(inner, "looks_back", inner.looks_back, 0, MAX_FRAMES)
        self.observes = overrides(inner, Stateful, "observe")
        seen = ("step_type", "reward", "discount", "observation")
        self.changes = seen * self.observes + ("action",) * self.acts
        self._given, self._made = (
            {f: Reader(s, self._name, f, copy=True) for f, s in zip(FIELDS, spec, strict=True)}
            for spec in (self.source_spec, self.spec)
        )
        self._step_type = Reader(STEP_TYPE, self._name, "step_type")
        with blaming(self._name, "state"):
            self._state = Reader(spec_of(inner.init(())), self._name, "state", copy=True)
        self.init((2, 3))  # Refuses now a state that lacks the leading axes.
        if not (self.observes or self.acts):
            raise SpecError(
                "it has neither observe nor act, so it would do nothing",
                "Give it `def observe(self, state, timestep)` or `def act(self, state, action)`.",
            ).within(self._name)

    def init(self, batch_shape: Shape) -> Any:
        own = self.inner.init(batch_shape)
        return self._packed(NUMPY, np.zeros(batch_shape, bool), own, _INIT_FIX)

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        return in_numpy(namespace(state[0]), self._name, self._observe, state, timestep)

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        return in_numpy(namespace(state[0]), self._name, self._act, state, action)

    def _observe(self, xp: Namespace, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        lead = tuple(state[0].shape)
        given = _read(xp, self._given, timestep, lead)
        own, result = self._pair(self.inner.observe(self._unpacked(xp, state), given))
        try:
            step_type = result.step_type
        except AttributeError:
            raise SpecError(
                f"expected a TimeStep after the state, got {type(result).__name__}",
                "Return the state first, as in `return state, timestep._replace(...)`.",
            ).within(self._name) from None
        before, after = timestep.step_type, self._step_type.read_in(xp, step_type, lead)
        is_wrong = xp.peek(((after == FIRST) != (before == FIRST)) | (after < before))
        if is_wrong is not None and is_wrong.any():
            raise SpecError(
                "only MID may change, and only to LAST", "Leave FIRST and LAST as they are."
            ).within(self._name, "step_type")
        step_type = StepType(int(after)) if xp is NUMPY and not lead else after
        result = _read(xp, self._made, result, lead)._replace(step_type=step_type)
        return self._packed(xp, state[0], own), result

    def _act(self, xp: Namespace, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        lead = tuple(state[0].shape)
        given = self._made["action"].read_in(xp, action, lead)
        own, sent = self._pair(self.inner.act(self._unpacked(xp, state), given))
        return self._packed(xp, state[0], own), self._given["action"].read_in(xp, sent, lead)

    def _packed(self, xp: Namespace, marker: Any, own: Any, fix: str = _STEP_FIX) -> Any:
        try:
            own = self._state.read_in(xp, own, tuple(marker.shape))
        except SpecError as error:
            raise SpecError(error.problem, fix, error.path).within(self._name, "state") from None
        return marker, *self._state.structure.flatten(own)

    def _unpacked(self, xp: Namespace, state: Any) -> Any:
        own = self._state.structure.unflatten(state[1:])
        return self._state.read_in(xp, own, tuple(state[0].shape))

    def _pair(self, result: Any) -> Any:
        if type(result) is not tuple or len(result) != 2:
            raise SpecError(
                f"expected the state and a value, got {type(result).__name__}",
                "Return both, as in `return state, timestep`.",
            ).within(self._name)
        return result


def _read(xp: Namespace, readers: dict[str, Reader], timestep: TimeStep, lead: Shape) -> TimeStep:
    fields = TimeStep._fields[1:]
    values = (readers[field].read_in(xp, getattr(timestep, field), lead) for field in fields)
    return TimeStep(timestep.step_type, *values)
