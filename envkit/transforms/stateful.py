"""Transforms of whole steps: the shape that they share, and two that others are made of."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

import numpy as np
from dm_env.specs import Array, StringArray

from envkit._types import Keys, LeafValue, SpecTree, TimeStep, ValueTree
from envkit.errors import SpecError, blaming
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.images import keeping_axes
from envkit.specs.keys import chosen_paths
from envkit.specs.reading import caster
from envkit.specs.structure import Path, Shape, Structure, ValueFunction, copy_spec
from envkit.transforms.base import (
    EnvironmentTransform,
    Identity,
    Transform,
    Way,
    build,
    effect_of,
    function_of,
    is_exact,
    require_method,
)

MAX_BYTES = 2**31
# A transform, a function from a spec to one, or None for no change.
FieldPart = Transform | Callable[[SpecTree], Transform] | None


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
        looks_back: How many earlier steps its results depend on, or None for the whole episode.
            A sampler's `pipeline` needs a number.
    """

    looks_back: int | None = None

    def __init__(self, source_spec: EnvironmentSpec, spec: EnvironmentSpec | None = None) -> None:
        self.source_spec: EnvironmentSpec = copy_spec(source_spec)
        self.spec: EnvironmentSpec = copy_spec(source_spec if spec is None else spec)

    def init(self, batch_shape: Shape) -> Any:
        """The state at an episode's start: a tree of NumPy arrays that lead with `batch_shape`."""
        return ()

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        """The state after `state`, and the agent's timestep for the environment's `timestep`."""
        return state, timestep

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        """The state after `state`, and the environment's action for the agent's `action`."""
        return state, action

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Draws(NamedTuple):
    """The random numbers that a row needs for one step: standard normal, or uniform on [0, 1)."""

    distribution: Literal["normal", "uniform"]
    size: int


class Exact(Stateful):
    """Base of envkit's own, which declare what they do, and whose results need no reading.

    The state is an array, or nested tuples of them, and is never written to. No value that is
    returned shares memory with it.

    Attributes:
        acts: Whether `act` does anything.
        observes: Whether `observe` does.
        changes: The fields whose values it changes, `step_type` among them.
        field: The one field that it treats, if there is one, for errors.
        delays_actions: Whether it may send on an earlier action than the one it is given.
        conditions_rewards: Whether it changes rewards only for a learner's sake, so that a score
            is taken from beneath it.
        casts_rewards: Whether it changes only their dtype.
        counts_steps: Whether its state is the number of steps taken, which a stored row tells.
        forgets_at_first: Whether a FIRST overwrites all of its row's state, which then needs no
            restart.
        draws: Its random numbers, which `act` or `observe` then takes as a third argument.
        history_bytes: The size of the earlier values that one row keeps.
    """

    acts = False
    observes = True
    changes: Collection[str] = ()
    field = ""
    delays_actions = conditions_rewards = casts_rewards = counts_steps = False
    forgets_at_first = False
    draws: Draws | None = None
    history_bytes = 0

    def makes_new_arrays(self, field: str) -> bool:
        """Whether it is sure neither to hand on nor to keep an array that comes in `field`."""
        return False


class Fields(Exact):
    """A stateless transform for each field. A chain calls their functions one by one.

    Attributes:
        transforms: The four.
        functions: For each field that changes, its function: for actions, the inverse.
        exact: The fields for which no user's code runs.
    """

    observes, looks_back = False, 0

    def __init__(self, spec: EnvironmentSpec, **parts: FieldPart) -> None:
        built = []
        for field, inner in zip(FIELDS, spec, strict=True):
            with blaming("", field):
                built.append(build(parts.get(field) or Identity, copy_spec(inner)))
                require_method(built[-1], _way(field))
        super().__init__(spec, EnvironmentSpec(*(transform.spec for transform in built)))
        self.transforms = EnvironmentTransform(*built)
        self.functions: dict[str, ValueFunction] = {}
        for field, transform in zip(FIELDS, built, strict=True):
            if function := function_of(transform, _way(field)):
                self.functions[field] = function
        self.changes = tuple(self.functions)
        effect = effect_of(self.transforms.rewards)
        self.conditions_rewards, self.casts_rewards = effect == "conditions", effect == "casts"
        self.exact = {field for field, item in zip(FIELDS, built, strict=True) if is_exact(item)}

    def makes_new_arrays(self, field: str) -> bool:
        transform = self.transforms[FIELDS.index(field)]
        return field in self.exact and transform._makes_new_arrays(_way(field))


def _way(field: str) -> Way:
    return "invert" if field == "action" else "apply"


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One of the leaves that an `OnField` treats.

    Attributes:
        place: Its index among all the field's leaves.
        path: The keys that lead to it.
        shape: Its shape as it comes in.
        source: Its spec as it comes in.
        spec: Its spec as it goes out.
        elements: Where its elements lie among those of all the treated leaves.
        cast: Gives a result the dtype of `spec`, unless that cannot hold it.
    """

    place: int
    path: Path
    shape: Shape
    source: Array
    spec: Array
    elements: slice
    cast: Callable[..., LeafValue]


class OnField(Exact):
    """Treats some leaves of one field, each with a state of its own.

    A subclass writes `change`, and perhaps `leaf_spec` and `leaf_state`. A mask of legal actions
    is left alone unless `keys` names it, or `masks` is true.
    """

    def __init__(
        self, spec: EnvironmentSpec, field: str, keys: Keys = None, *, masks: bool = False
    ) -> None:
        inner = getattr(spec, f"{field}s")
        self.structure, self.leaves = Structure(inner), list[Leaf]()
        specs, start = list(self.structure.leaves), 0
        with blaming("", field):
            chosen = self.choose(inner, keys, masks or field != "observation")
            for place, (path, leaf) in enumerate(self.structure.items()):
                if path in chosen:
                    specs[place] = new = keeping_axes(leaf, self.leaf_spec(path, leaf))
                    elements = slice(start, start := start + math.prod(leaf.shape))
                    self.leaves.append(
                        Leaf(place, path, leaf.shape, leaf, new, elements, caster(new, path))
                    )
        super().__init__(spec, spec._replace(**{f"{field}s": self.structure.unflatten(specs)}))
        self.field, self.size, self.changes = field, start, (field,)
        self.acts, self.observes = field == "action", field != "action"
        self._place = 0 if self.acts else TimeStep._fields.index(field)

    def choose(self, spec: SpecTree, keys: Keys, masks: bool) -> Collection[Path]:
        """The leaves to treat."""
        return chosen_paths(spec, keys, masks=masks)

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        """A treated leaf's new spec."""
        return leaf

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        """A treated leaf's state at an episode's start."""
        return ()

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        """The leaf's next state and its new value.

        For an action, `step_type` is None. `given` is the step's random numbers or statistics.
        """
        raise NotImplementedError

    def init(self, batch_shape: Shape) -> Any:
        return tuple(self.leaf_state(leaf, batch_shape) for leaf in self.leaves)

    def observe(self, state: Any, timestep: TimeStep, given: Any = None) -> tuple[Any, TimeStep]:
        fields, place = [*timestep], self._place
        state, fields[place] = self._each(state, fields[place], timestep.step_type, given)
        return state, tuple.__new__(TimeStep, fields)

    def act(self, state: Any, action: ValueTree, given: Any = None) -> tuple[Any, ValueTree]:
        return self._each(state, action, None, given)

    def _each(self, state: Any, value: ValueTree, step_type: Any, given: Any) -> tuple[Any, Any]:
        if self.structure.is_leaf and self.leaves:
            own, value = self.change(self.leaves[0], state[0], value, step_type, given)
            return (own,), value
        states, values = [*state], self.structure.flatten(value)
        for index, leaf in enumerate(self.leaves):
            states[index], values[leaf.place] = self.change(
                leaf, states[index], values[leaf.place], step_type, given
            )
        return tuple(states), self.structure.unflatten(values)


def size_of(leaves: Collection[Array]) -> int:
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
