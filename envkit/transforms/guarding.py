"""Holds a user's stateful transform to its specs, so that it can run as envkit's own do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.errors import SpecError, blaming
from envkit.specs.environment import FIELDS
from envkit.specs.libraries import NUMPY, Library, library_of, to_numpy, untraceable
from envkit.specs.reading import Reader
from envkit.specs.step_types import FIRST, STEP_TYPE
from envkit.specs.structure import Shape
from envkit.transforms.functions import spec_of
from envkit.transforms.stateful import Stateful, Trusted


class Guarded(Trusted):
    """Gives `inner` copies, and casts and copies what it returns."""

    reads = FIELDS

    def __init__(self, inner: Stateful) -> None:
        super().__init__(inner.source_spec, inner.spec)
        self.inner, self._name = inner, type(inner).__name__
        self._given = [Reader(part, copy=True) for part in self.source_spec]
        self._made = [
            Reader(s, self._name, f, copy=True) for f, s in zip(FIELDS, self.spec, strict=True)
        ]
        self._sent = Reader(self.source_spec.actions, self._name, "action", copy=True)
        self._step_type = Reader(STEP_TYPE, self._name, "step_type")
        with blaming(self._name, "state"):
            self._state = Reader(spec_of(inner.init(())), self._name, "state", copy=True)
        self.init((2, 3))  # Refuses now a state that lacks the leading axes.

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        own = self._state.read(self.inner.init(batch_shape), batch_shape)
        # The marker tells `act` its library and leading axes, even if the state is empty.
        return {"own": own, "rows": np.zeros(batch_shape, bool)}

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        return self._anywhere(self._observe, state, timestep)

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        return self._anywhere(self._act, state, action)

    def _anywhere(self, function: Callable[..., Any], state: Any, value: Any) -> Any:
        """In NumPy wherever that can read the arrays, since the code may be meant for it."""
        xp, lead = library_of(state["rows"]), tuple(state["rows"].shape)
        if xp is NUMPY:
            return function(xp, lead, state, value)
        if (known := to_numpy((state, value))) is not None:
            known[0]["own"] = self._state.read(known[0]["own"], lead)
            return xp.from_numpy(function(NUMPY, lead, *known))
        try:
            return function(xp, lead, state, value)
        except SpecError:
            raise
        except Exception as error:
            raise untraceable(self._name, f"it raised {error!r:.120}") from error

    def _observe(self, xp: Library, lead: Shape, state: Any, timestep: TimeStep) -> Any:
        own, result = self._pair(
            self.inner.observe(state["own"], _read(xp, self._given, timestep, lead))
        )
        step_type = self._step_type.read_in(xp, result.step_type, lead)
        if (
            xp.may_hold(
                ((step_type == FIRST) != (timestep[0] == FIRST)) | (step_type < timestep[0])
            )
            and xp.peek(step_type) is not None
        ):
            raise SpecError(
                "only MID may change, and only to LAST", "Leave FIRST and LAST as they are."
            ).within(self._name, "step_type")
        if xp is NUMPY and not lead:
            step_type = StepType(int(step_type))
        result = _read(xp, self._made, result, lead)._replace(step_type=step_type)
        return {**state, "own": self._state.read_in(xp, own, lead)}, result

    def _act(self, xp: Library, lead: Shape, state: Any, action: ValueTree) -> Any:
        own = state["own"]
        if xp is NUMPY and type(self.inner).act is not Stateful.act:
            own = self._state.read(own, lead)  # A copy, in case the action has to be taken back.
        own, sent = self._pair(self.inner.act(own, self._made[1].read_in(xp, action, lead)))
        return {**state, "own": self._state.read_in(xp, own, lead)}, self._sent.read_in(
            xp, sent, lead
        )

    def _pair(self, result: Any) -> Any:
        if type(result) is not tuple or len(result) != 2:
            raise SpecError(
                f"expected the state and a value, got {type(result).__name__}",
                "Return both, as in `return state, timestep`.",
            ).within(self._name)
        return result


def _read(xp: Library, readers: list[Reader], timestep: TimeStep, lead: Shape) -> TimeStep:
    observation, _, reward, discount = readers
    return timestep._replace(
        reward=reward.read_in(xp, timestep.reward, lead),
        discount=discount.read_in(xp, timestep.discount, lead),
        observation=observation.read_in(xp, timestep.observation, lead),
    )
