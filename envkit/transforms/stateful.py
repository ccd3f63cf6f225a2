"""Transforms that remember: the shape that they share, and the base of envkit's own."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from dm_env import StepType
from dm_env.specs import Array, StringArray

from envkit._types import LeafValue, SpecTree, TimeStep, ValueTree
from envkit.errors import SpecError
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.libraries import NUMPY, Library, library_of
from envkit.specs.structure import Shape, Structure, copy_spec

_MID = StepType.MID
MAX_BYTES = 2**31


class Stateful:
    """A transform whose result depends on earlier steps. It keeps them in a state that it is given.

    A subclass passes the specs to `__init__`, and overrides `init` with `observe`, `act` or both.
    All three work over any leading axes. Whatever runs it puts a row's state back to `init` just
    before that row's FIRST, which it shows with reward 0 and discount 1. Results are cast to the
    specs, and the state to the dtypes that `init` gave. A stateful transform never changes.

    >>> from envkit import wrappers
    >>> from envkit.testing import fakes
    >>> class Total(Stateful):
    ...     def init(self, batch_shape):
    ...         return np.zeros(batch_shape)
    ...     def observe(self, state, timestep):
    ...         total = state + timestep.reward
    ...         return total, timestep._replace(reward=total)
    >>> env = wrappers.StatefulWrapper(fakes.CountingEnvironment(), Total)
    >>> [float(env.step(0).reward or 0) for _ in range(4)]
    [0.0, 1.0, 3.0, 6.0]

    Attributes:
        source_spec: The `EnvironmentSpec` of the environment's side.
        spec: That of the agent's side. By default, the same.
    """

    def __init__(self, source_spec: EnvironmentSpec, spec: EnvironmentSpec | None = None) -> None:
        self.source_spec: EnvironmentSpec = copy_spec(source_spec)
        self.spec: EnvironmentSpec = copy_spec(source_spec if spec is None else spec)

    def init(self, batch_shape: Shape) -> Any:
        """The state at an episode's start: a tree of NumPy arrays with these leading axes."""
        return ()

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        """The next state, and the agent's timestep for the environment's."""
        return state, timestep

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        """The next state, and the environment's action for the agent's."""
        return state, action

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Trusted(Stateful):
    """Base of envkit's own, whose results are not checked or copied again.

    Its state is a dict, which it may write to. It hands out nothing that shares memory with that,
    and returns every array in its spec's dtype.

    Attributes:
        reads: The fields that it looks at. A layer reads no others.
        keeps: The entries of its state that FIRST leaves as they are.
        draws: Whether it is random. Its state then has `Draws` under "random".
        loses_actions: Whether the agent's action cannot be told from the one sent on.
        obstacle: Why it cannot leave its stack, if it cannot.
        history_bytes: The size of the earlier values that one row keeps.
    """

    reads: Collection[str] = ()
    keeps: Collection[str] = ()
    draws = False
    loses_actions = False
    obstacle: str | None = None
    history_bytes = 0

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {}

    def frozen_copy(self) -> Trusted:
        """What a pipeline takes: the same, with nothing in it that goes on changing."""
        return self

    def save_shared(self) -> Any:
        """For a snapshot: what it keeps for all rows together, such as statistics."""

    def load_shared(self, saved: Any) -> None:
        """The reverse of `save_shared`."""


class OnField(Trusted):
    """Base of those that treat one field: the action or a part of the timestep."""

    def __init__(self, source_spec: EnvironmentSpec, field: str, spec: SpecTree = None) -> None:
        changed = None if spec is None else source_spec._replace(**{f"{field}s": spec})
        super().__init__(source_spec, changed)
        self.field, self.reads, self.loses_actions = field, (field,), field == "action"
        self.structure = Structure(getattr(source_spec, f"{field}s"))
        self._place = None if field == "action" else TimeStep._fields.index(field)

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        """Replaces `leaves`, and the entries of `state`. For an action, `step_type` is None."""
        raise NotImplementedError

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        place, step_type = self._place, timestep[0]
        if place is None:
            return state, timestep
        leaves = self.structure.flatten(timestep[place])
        self.change(state, leaves, step_type, NUMPY if step_type is _MID else library_of(step_type))
        return state, with_field(timestep, place, self.structure.unflatten(leaves))

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        if self._place is not None:
            return state, action
        leaves = self.structure.flatten(action)
        self.change(state, leaves, None, library_of(leaves[0] if leaves else None))
        return state, self.structure.unflatten(leaves)


def with_field(timestep: TimeStep, place: int, value: Any) -> TimeStep:
    """As `_replace`, in a third of the time. A timestep keeps its type, and any further fields."""
    fields = [*timestep]
    fields[place] = value
    return tuple.__new__(type(timestep), fields)


def size_of(leaves: Iterable[Array]) -> int:
    """The bytes of one value of each leaf."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


def require_room(owner: object, size: int) -> None:
    """Refuses a history of more than `MAX_BYTES`, before it is allocated."""
    if size > MAX_BYTES:
        raise SpecError(
            f"its history would take {size / 2**30:.3g} GiB, over the limit of 2 GiB",
            "Keep fewer steps, of smaller values, or for fewer members.",
        ).within(owner)


def blank(leaf: Array, lead: Shape = ()) -> LeafValue:
    """Zeros of a leaf's shape and dtype, or for text, empty strings."""
    if isinstance(leaf, StringArray):
        return np.full(lead + leaf.shape, leaf.string_type(), object)
    return np.zeros(lead + leaf.shape, leaf.dtype)
