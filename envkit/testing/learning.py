"""Trains an actor on one probe, and says where its errors are heading."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit._types import ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds
from envkit.specs.validation import StrictActions
from envkit.testing.probes import Probe

_CHECKPOINTS = 40


class Curve(NamedTuple):
    """What was measured of one state at each checkpoint, beside what it should be."""

    name: str
    found: Sequence[float]
    true: float
    tolerance: float

    @property
    def final(self) -> float:
        return float(np.mean(self.found[-max(len(self.found) // 4, 1) :]))

    def verdict(self) -> str:
        """One of "ok", "converging" and "wrong"."""
        if abs(self.final - self.true) <= self.tolerance:
            return "ok"
        if len(self.found) < 8 or not np.isfinite(self.found).all():
            return "converging" if len(self.found) < 8 else "wrong"
        _, *quarters = np.array_split(np.array(self.found), 4)
        errors = [abs(part.mean() - self.true) for part in quarters]
        earlier, later = errors[0] - errors[1], errors[1] - errors[2]
        # Second differences leave a steady trend out, and so measure the noise alone.
        noise = np.std(np.diff(np.concatenate(quarters), 2)) / np.sqrt(3 * len(quarters[0]))
        if earlier + later <= 3 * noise + 1e-9:
            return "wrong"
        # If each quarter's gain goes on shrinking as it has, this is all that is still to come.
        ratio = max(later + 2 * noise, 0) / earlier if earlier > 0 else 1
        to_come = np.inf if ratio >= 1 else earlier * ratio**2 / (1 - ratio)
        return "converging" if to_come > (errors[2] - self.tolerance) / 2 else "wrong"


class Training:
    """Runs Acme's loop for `steps` steps.

    Attributes:
        action_fault: What was wrong with the first action that did not fit the spec, if any.
    """

    def __init__(self, probe: Probe, actor: Any, discount_factor: float) -> None:
        self._probe, self._actor, self._discount = probe, actor, discount_factor
        self._spec = spec = probe.action_spec()
        self._strict = StrictActions(spec)
        self._states: dict[int, tuple[ValueTree, float]] = {}
        self._values: dict[int, list[float]] = collections.defaultdict(list)
        # For each best action: the actions taken at an episode's end, between two checkpoints.
        self._choices: dict[float, dict[int, list[float]]] = collections.defaultdict(dict)
        self.action_fault: str | None = None

    def run(self, steps: int, value: Callable[[Any, Any], Any] | None) -> Training:
        probe, actor, timestep = self._probe, self._actor, None
        every = max(steps // _CHECKPOINTS, 1)
        for step in range(steps):
            if timestep is None or timestep.last():
                actor.observe_first(timestep := probe.reset())
            state, best = (
                int(timestep.observation.argmax()),
                float(np.ravel(probe.best_action())[0]),
            )
            if state not in self._states:
                self._states[state] = timestep.observation.copy(), probe.true_value(self._discount)
            action = actor.select_action(timestep.observation)
            taken = self._valid(action)
            timestep = probe.step(taken)
            if timestep.last():
                self._choices[best].setdefault(step // every, []).append(float(np.ravel(taken)[0]))
            actor.observe(action, next_timestep=timestep)
            actor.update()
            if value is not None and (step + 1) % every == 0:
                for state, (observation, _) in self._states.items():
                    self._values[state].append(_number(value(actor, observation.copy())))
        return self

    def _valid(self, action: ValueTree) -> ValueTree:
        """The action, or the nearest valid one, so that the other parts can still be judged."""
        try:
            valid = self._strict(action)
            if np.isnan(valid).any():
                raise SpecError("expected numbers, got NaN", "Find the arithmetic that made it.")
            return valid
        except SpecError as error:
            self.action_fault = self.action_fault or str(error)
        try:
            number = np.nan_to_num(np.asarray(action, float)).reshape(self._spec.shape)
        except (TypeError, ValueError, RuntimeError):
            return self._spec.generate_value()
        return np.clip(number, *bounds(self._spec)).astype(self._spec.dtype)

    def values(self, tolerance: float) -> list[Curve]:
        """`tolerance` is relative, for true values beyond 1."""
        return [
            Curve(
                f"the value of observation {state}",
                self._values[state],
                true,
                tolerance * max(abs(true), 1),
            )
            for state, (_, true) in sorted(self._states.items())
            if self._values[state]
        ]

    def choices(self) -> list[Curve]:
        """The mean action. An explorer passes while it takes the best one three times in four."""
        return [
            Curve(
                f"the mean action where {best:g} is best",
                [float(np.mean(x)) for x in taken.values()],
                best,
                0.25,
            )
            for best, taken in sorted(self._choices.items())
        ]


def _number(value: Any) -> float:
    array = np.asarray(value.detach() if hasattr(value, "detach") else value, float)
    if array.size != 1:
        raise ValueError(
            f"check_agent: value must return one number, got shape {array.shape}. "
            "For action values, return their maximum."
        )
    return array.item()
