"""Tests an agent on every probe that suits it, and names the part at fault."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from envkit._arguments import reads_switches, real_number, whole_number
from envkit._types import LeafValue, TimeStep
from envkit.bridges.adopting import takes
from envkit.specs.environment import make_environment_spec
from envkit.specs.notebook import html_table
from envkit.specs.printing import columns
from envkit.testing import probes
from envkit.testing.learning import Curve, Training

_TOLERANCE = 0.05
_WORDS = {"ok": "ok", "converging": "still converging", "wrong": "WRONG", "skipped": "not judged"}


@dataclasses.dataclass(frozen=True)
class AgentReport:
    """The result of `check_agent`. It is true if `ok`.

    Attributes:
        verdicts: For each of `actions`, `value loss`, `discounting`, `bootstrapping`, `policy` and
            `memory`: `"ok"`, `"converging"`, `"wrong"` or `"skipped"`.
        reasons: For each part that is not `"ok"`, what was seen, or why it was skipped.
    """

    verdicts: dict[str, str]
    reasons: dict[str, str]

    @property
    def faults(self) -> list[str]:
        """The parts that are wrong."""
        return [part for part, verdict in self.verdicts.items() if verdict == "wrong"]

    @property
    def ok(self) -> bool:
        """Whether no part is wrong, or still converging."""
        return set(self.verdicts.values()) <= {"ok", "skipped"}

    def __bool__(self) -> bool:
        return self.ok

    def _rows(self) -> list[tuple[str, str, str]]:
        return [(part, _WORDS[v], self.reasons.get(part, "")) for part, v in self.verdicts.items()]

    def __str__(self) -> str:
        return columns(self._rows())

    def _repr_html_(self) -> str:
        return html_table(
            "OK" if self.ok else "Not OK", [("part", "verdict", "why"), *self._rows()]
        )


class _EndsElsewhere(probes.ConstantProbe):
    """Ends on an observation that is never trained on, so that looking past the end adds little."""

    def _num_observations(self) -> int:
        return 2

    def _next(self, action: LeafValue) -> TimeStep:
        return super()._next(action)._replace(observation=self._observation()[::-1].copy())


class _Examination:
    def __init__(self, train: Callable[..., Training]) -> None:
        self.train = train
        self.verdicts = dict.fromkeys(
            ("actions", "value loss", "discounting", "bootstrapping", "policy", "memory"), "ok"
        )
        self.reasons: dict[str, str] = {}

    def say(self, part: str, verdict: str, reason: str) -> None:
        self.verdicts[part], self.reasons[part] = verdict, reason

    def may_judge(self, part: str, *needed: str) -> bool:
        """A fault in a part that it rests on would show here too."""
        if self.verdicts[part] != "ok":
            return False
        for other in needed:
            if self.verdicts[other] in ("wrong", "converging"):
                self.say(part, "skipped", f"It rests on {other}.")
                return False
        return True

    def judge(self, part: str, probe: type, curves: Sequence[Curve], hint: str) -> None:
        for verdict in ("wrong", "converging"):
            for curve in (item for item in curves if item.verdict() == verdict):
                seen = f"On {probe.__name__}, {curve.name}"
                if verdict == "wrong":
                    self.say(
                        part,
                        verdict,
                        f"{seen} converged to {curve.final:.3g}, not {curve.true:.3g}. {hint}",
                    )
                else:
                    self.say(
                        part,
                        verdict,
                        f"{seen} is {curve.final:.3g}, on its way to {curve.true:.3g}. "
                        "Allow more steps.",
                    )
                return


def _judge_values(exam: _Examination, discount: float) -> None:
    def values(
        part: str, probe: type, hint: str, tolerance: float = _TOLERANCE, **options: Any
    ) -> None:
        exam.judge(part, probe, exam.train(probe, **options).values(tolerance), hint)

    (constant,) = exam.train(probes.ConstantProbe).values(_TOLERANCE)
    if constant.final > 1 + _TOLERANCE and (
        math.isclose(constant.final * (1 - discount), 1, rel_tol=0.15)
        or exam.train(_EndsElsewhere).values(_TOLERANCE)[0].verdict() == "ok"
    ):
        reason = (
            f"On ConstantProbe, a value of 1 grew to {constant.final:.3g}. Multiply the next "
            "value by the timestep's discount, which is 0 at termination."
        )
        exam.say("bootstrapping", "wrong", reason)
    else:
        exam.judge(
            "value loss",
            probes.ConstantProbe,
            [constant],
            "Look at the target, the loss and the optimiser.",
        )
    if exam.may_judge("value loss", "bootstrapping"):
        values(
            "value loss",
            probes.ObservationProbe,
            "See that values depend on the observation, and may be negative.",
        )
    if exam.may_judge("discounting", "value loss", "bootstrapping"):
        # Long enough for a missing discount to show, and short enough to learn.
        delay = next((n for n in range(1, 10) if discount**n < 0.75), 10)
        tolerance = max(min(_TOLERANCE, (1 - discount**delay) / 3), 0.01)
        values(
            "discounting",
            probes.DelayProbe,
            f"Multiply the next value by {discount:g}, once.",
            tolerance,
            delay=delay,
        )
    if discount == 1 and exam.may_judge("bootstrapping"):
        exam.say(
            "bootstrapping", "skipped", "With a discount factor of 1, its true value is infinite."
        )
    if exam.may_judge("bootstrapping", "value loss", "discounting"):
        values(
            "bootstrapping",
            probes.TruncationProbe,
            "At LAST, go by the timestep's discount: a time limit is no termination.",
        )


@reads_switches
def check_agent(
    make_agent: Callable[..., Any],
    *,
    value: Callable[[Any, Any], Any] | None = None,
    discount_factor: float | None = None,
    continuous: bool | None = None,
    memory: bool = False,
    steps: int = 4000,
    seed: int = 0,
) -> AgentReport:
    """Trains a fresh actor on each probe that suits it, and says which part is at fault.

    Each part is judged over the last quarter of training, and `actions` throughout:

    - `actions` passes if every action fits the spec in shape, dtype and bounds.
    - `value loss`, `discounting` and `bootstrapping` pass if `value` is within 0.05 of the truth,
      or within 5% of a value beyond 1.
    - `policy` and `memory` pass if the best action is taken 3 times in 4, or if the mean of
      continuous actions is within 0.25 of it.

    Args:
        make_agent: Takes an `EnvironmentSpec`, and returns an actor that learns in `observe` or
            `update`. If it has a parameter `seed` or `discount_factor`, it is given that.
        value: A function of (actor, observation) that gives the state's value, such as the largest
            action value. Without it, only the actions and the policy are judged.
        discount_factor: The agent's own. It is needed with `value`, unless `make_agent` takes it;
            it is then 0.9 by default.
        continuous: Whether actions are floats. By default, they are if the agent raises, or
            chooses a fraction, when it is given discrete ones.
        memory: Whether the agent should remember earlier observations.
        steps: The steps of training on each probe.
        seed: Fixes the probes.
    """
    steps, seed = (
        whole_number("check_agent", "steps", steps),
        whole_number("check_agent", "seed", seed, 0),
    )
    if discount_factor is None and value is not None and not takes(make_agent, "discount_factor"):
        raise ValueError("check_agent: to judge values, give the agent's discount_factor.")
    discount = real_number(
        "check_agent", "discount_factor", 0.9 if discount_factor is None else discount_factor, 0, 1
    )
    offers = {"seed": seed, "discount_factor": discount}
    make = functools.partial(
        make_agent, **{k: v for k, v in offers.items() if takes(make_agent, k)}
    )
    is_continuous = _wants_floats(make) if continuous is None else continuous

    def train(kind: type, read: Any = value, **options: Any) -> Training:
        probe = kind(continuous=is_continuous, seed=seed, **options)
        training = Training(probe, make(make_environment_spec(probe)), discount).run(steps, read)
        if training.action_fault is not None and exam.may_judge("actions"):
            exam.say("actions", "wrong", training.action_fault)
        return training

    exam = _Examination(train)
    if value is not None:
        _judge_values(exam, discount)
    for part in ("value loss", "discounting", "bootstrapping") if value is None else ():
        exam.say(part, "skipped", "Give `value`, to read the agent's values.")
    # Values are left unjudged if they look past a termination, which misleads the policy too.
    cause = "bootstrapping" if exam.verdicts["value loss"] == "skipped" else "value loss"
    if exam.may_judge("policy", cause):
        hint = "Look at how actions are chosen and improved, or explore less."
        exam.judge("policy", probes.ActionProbe, train(probes.ActionProbe, None).choices(), hint)
    if not memory:
        exam.say("memory", "skipped", "Pass memory=True if the agent should remember.")
    elif exam.may_judge("memory", "value loss", "discounting", "bootstrapping", "policy"):
        hint = "Carry the state from step to step, and clear it only at FIRST."
        exam.judge("memory", probes.MemoryProbe, train(probes.MemoryProbe, None).choices(), hint)
    return AgentReport(exam.verdicts, exam.reasons)


def _wants_floats(make: Callable[..., Any]) -> bool:
    """Whether an agent cannot be built for discrete actions, or chooses a float among them."""
    probe = probes.ActionProbe()
    try:
        actor = make(make_environment_spec(probe))
        actor.observe_first(timestep := probe.reset())
        return bool(np.any(np.asarray(actor.select_action(timestep.observation), float) % 1))
    except Exception:  # If it raises for any spec, it does so again for a continuous one.
        return True
