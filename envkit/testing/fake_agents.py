"""Fake parts of an Acme agent: an actor, a learner, and data to learn from."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dm_env

from envkit._arguments import reads_switches, whole_number
from envkit._types import TimeStep, ValueTree
from envkit.errors import blaming
from envkit.recording.transitions import Transition
from envkit.specs.bounds import default_value
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.structure import copy_spec
from envkit.specs.validation import validate


class Actor:
    """Validates all that it is shown against `spec`, an `EnvironmentSpec`.

    It takes default actions, and counts its updates in `num_updates`.
    """

    def __init__(self, spec: EnvironmentSpec) -> None:
        self._spec = spec
        self.num_updates = 0

    def select_action(self, observation: ValueTree) -> ValueTree:
        """Validates `observation`, and returns the default action."""
        self._validate("observation", observation)
        return default_value(self._spec.actions)

    def observe_first(self, timestep: TimeStep) -> None:
        """Validates the observation of `timestep`."""
        self._validate("observation", timestep.observation)

    def observe(self, action: ValueTree, next_timestep: TimeStep) -> None:
        """Validates `action` and `next_timestep`."""
        self._validate("action", action)
        for field in ("reward", "discount", "observation"):
            self._validate(field, getattr(next_timestep, field))

    def update(self, wait: bool = False) -> None:
        """Counts the call. `wait` is ignored."""
        self.num_updates += 1

    def _validate(self, field: str, value: ValueTree) -> None:
        with blaming(self, field):
            validate(getattr(self._spec, field + "s"), value)


class VariableSource:
    """Hands out fixed variables.

    Args:
        variables: What to hand out. By default, an empty list.
        barrier: Each call of `get_variables` first waits on it.
        use_default_key: Puts the variables under `"policy"`. Without it, they must be a mapping.
    """

    @reads_switches
    def __init__(
        self,
        variables: Any = None,
        barrier: threading.Barrier | None = None,
        use_default_key: bool = True,
    ) -> None:
        policy = [] if variables is None else variables
        self._variables = {"policy": policy} if use_default_key else variables or {}
        self._barrier = barrier

    def get_variables(self, names: Iterable[str]) -> list[Any]:
        """The variables under each of `names`."""
        if self._barrier is not None:
            self._barrier.wait()
        return [self._variables[name] for name in names]


class Learner(VariableSource):
    """A `VariableSource` that counts its calls of `step` in `step_counter`.

    `variables` and `barrier` are as for that class.
    """

    def __init__(self, variables: Any = None, barrier: threading.Barrier | None = None) -> None:
        super().__init__(variables, barrier)
        self.step_counter = 0

    def step(self) -> None:
        self.step_counter += 1


def transition_iterator_from_spec(spec: EnvironmentSpec) -> Callable[[int], Iterator[Transition]]:
    """A function from a batch size to endless `Transition`s of the default values of `spec`."""
    fields = (spec.observations, spec.actions, spec.rewards, spec.discounts, spec.observations)
    specs = copy_spec(fields)

    def batches(batch_size: int) -> Iterator[Transition]:
        size = whole_number("transition_iterator", "batch_size", batch_size)
        return (Transition(*default_value(specs, size)) for _ in itertools.count())

    return batches


def transition_iterator(environment: dm_env.Environment) -> Callable[[int], Iterator[Transition]]:
    """`transition_iterator_from_spec`, for the specs of `environment`.

    >>> from envkit.testing import fakes
    >>> next(transition_iterator(fakes.ContinuousEnvironment(action_dim=2))(8)).action.shape
    (8, 2)
    """
    return transition_iterator_from_spec(make_environment_spec(environment))
