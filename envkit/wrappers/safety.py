"""Safety constraints as observations, and rewards with several objectives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._arguments import one_of, real_number
from envkit._types import TimeStep
from envkit.core.bridge import HasConstraints
from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import find_layer, info_entry
from envkit.errors import UnsupportedError
from envkit.specs.copying import OwnFunction
from envkit.specs.reading import LeafReader
from envkit.transforms.extras import Extension
from envkit.wrappers.rewards import require_scalar_reward

_Measure = Callable[[Any, TimeStep], Any]


def _functions(owner: object, name: str, given: Mapping[str, Any]) -> dict[str, _Measure]:
    if not isinstance(given, Mapping) or not given or not all(map(callable, given.values())):
        raise ValueError(
            f"{type(owner).__name__}: {name} must map names to functions of (environment, "
            f"timestep), got {given!r:.80}."
        )
    return {key: OwnFunction(function) for key, function in given.items()}


class SafetyConstraintsWrapper(EpisodeWrapper):
    """Adds `constraints` to the observation and the info: True for each one that holds.

    An observation that is not a dict moves under `observation`.

    Specs: adds a vector of bools.

    >>> from envkit.testing import fakes
    >>> early = {"early": lambda env, timestep: timestep.observation["step"] < 2}
    >>> env = SafetyConstraintsWrapper(fakes.CountingEnvironment(), early)
    >>> [env.step(0).observation["constraints"].item() for _ in range(3)]
    [True, True, False]

    Args:
        environment: The environment to wrap.
        constraints: Maps names to functions of (inner environment, timestep). A list of names
            chooses among the task's own, and None takes them all.
        safety_coeff: Scales the limits of the task's own constraints. 0 is the strictest.

    Attributes:
        constraint_names: The names, in the vector's order.
        violations: For each, the steps of this episode on which it did not hold.
    """

    _unsaved = {"_checks", "constraint_names"}

    def __init__(
        self,
        environment: dm_env.Environment,
        constraints: Mapping[str, _Measure] | Iterable[str] | None = None,
        safety_coeff: float = 1.0,
    ) -> None:
        super().__init__(environment)
        coefficient = real_number(self, "safety_coeff", safety_coeff, 0, 1)
        if not isinstance(constraints, Mapping):
            bridge = find_layer(self._environment, HasConstraints)
            own = {} if bridge is None else bridge.own_constraints(coefficient)
            if not own:
                raise UnsupportedError(
                    f"{type(self).__name__}: this task has no constraints of its own. "
                    "Give a mapping from names to functions of (environment, timestep)."
                )
            names = [constraints] if isinstance(constraints, str) else constraints
            names = own if names is None else names
            constraints = {n: own[one_of(self, "a constraint", n, own)] for n in names}
        self._checks = _functions(self, "constraints", constraints)
        self.constraint_names = tuple(self._checks)
        self.violations = np.zeros(len(self._checks), np.int64)
        self._held = np.ones(len(self._checks), bool)
        extra = {"constraints": Array(self._held.shape, bool, "constraints")}
        self._extend = Extension(self, self._specs.observations, extra)
        self._set_specs(observations=self._extend.spec)

    def _called_functions(self) -> list[Any]:
        return list(self._checks.values())

    def get_info(self) -> dict[str, Any]:
        return {**super().get_info(), "constraints": self._held.copy()}

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self.violations = np.zeros_like(self.violations)
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        checks = self._checks.values()
        self._held = np.array(
            [np.all(check(self._environment, timestep)) for check in checks], bool
        )
        if not timestep.first():
            self.violations = self.violations + ~self._held
        return self._extend(timestep, {"constraints": self._held})


def _share_held(environment: Any, timestep: TimeStep) -> Any:
    return np.mean(info_entry(environment, "constraints"))


class MultiObjectiveRewardWrapper(EpisodeWrapper):
    """Makes the reward a float64 vector: the task's own reward, then one for each objective.

    `objectives` maps names to functions of (inner environment, timestep). By default there is
    one, `safety`: the share of a `SafetyConstraintsWrapper`'s constraints that hold.

    Specs: the reward becomes a float64 vector.

    >>> from envkit.testing import fakes
    >>> objectives = {"time": lambda env, timestep: -0.5}
    >>> env = MultiObjectiveRewardWrapper(fakes.CountingEnvironment(), objectives)
    >>> _ = env.reset()
    >>> env.step(0).reward.tolist()
    [1.0, -0.5]

    Attributes:
        objective_names: `task`, then the other names, in the vector's order.
    """

    _unsaved = {"_objectives", "_read", "objective_names"}

    def __init__(
        self, environment: dm_env.Environment, objectives: Mapping[str, _Measure] | None = None
    ) -> None:
        super().__init__(environment)
        inner = require_scalar_reward(self)
        if objectives is None:
            if not hasattr(environment, "constraint_names"):
                raise ValueError(
                    f"{type(self).__name__}: give objectives, or wrap a SafetyConstraintsWrapper."
                )
            objectives = {"safety": _share_held}
        self._objectives = _functions(self, "objectives", objectives)
        self.objective_names = ("task", *self._objectives)
        number = Array((), np.float64)
        self._read = [
            LeafReader(number, (name,), owner=self, field="reward").read_reward
            for name in self.objective_names
        ]
        self._set_specs(rewards=Array((len(self._read),), np.float64, inner.name))

    def _called_functions(self) -> list[Any]:
        return list(self._objectives.values())

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        others = [measure(self._environment, timestep) for measure in self._objectives.values()]
        pairs = zip(self._read, [timestep.reward, *others], strict=True)
        return timestep._replace(reward=np.array([read(value) for read, value in pairs]))
