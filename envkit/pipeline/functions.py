"""A chain as pure functions of a state, for NumPy, JAX and PyTorch."""

from __future__ import annotations

import uuid
import weakref
from typing import Any, ClassVar, NamedTuple

import numpy as np
from dm_env import StepType
from dm_env.specs import Array

from envkit._types import LeafValue, TimeStep, ValueTree
from envkit.errors import SpecError
from envkit.specs.namespaces import (
    NUMPY,
    Namespace,
    namespace,
    namespace_among,
    namespace_in,
    to_numpy,
)
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.rows import Rows
from envkit.specs.structure import Shape, Structure, keyed, map_leaves
from envkit.specs.timesteps import FIRST, LAST, MID, STEP_TYPE
from envkit.transforms.chain import StepChain

_OWNER = "Pipeline"
_STATE_FIX = "Give the state that this pipeline's init, observe or act returned."
_STEP_TYPES = [STEP_TYPE.dtype.type(step_type) for step_type in StepType]
_new_tuple = tuple.__new__


class State(NamedTuple):
    """What a pipeline's caller holds.

    Attributes:
        step_type: That of each row's last timestep.
        acted: Whether `act` has come since.
        spoilt: Under a trace, whether the row has missed a FIRST or an `act` in this episode.
        layers: The state of each link.
    """

    step_type: Any
    acted: Any
    spoilt: Any
    layers: list[Any]


class Functions:
    """Reads values and states where they enter, and keeps to the order of an episode.

    Attributes:
        key: Its name in `by_key`. A graph of `torch.compile` can hold text, but no object of ours.
        results: The structure of each field that it returns.
    """

    by_key: ClassVar[weakref.WeakValueDictionary[str, Functions]] = weakref.WeakValueDictionary()

    def __init__(self, chain: StepChain) -> None:
        self._chain, self.key = chain, uuid.uuid4().hex
        self.by_key[self.key] = self
        made = (STEP_TYPE, chain.spec.rewards, chain.spec.discounts, chain.spec.observations)
        self.results = dict(zip(TimeStep._fields, map(Structure, made), strict=True))
        self.results["action"] = Structure(chain.source_spec.actions)
        observations, _, rewards, discounts = chain.source_spec
        self._observations = Reader(observations, _OWNER, "observation", copy=True)
        self._actions = Reader(chain.spec.actions, _OWNER, "action", copy=True)
        self._rewards = Rows(rewards, _OWNER, "reward", 0, loose=True)
        self._discounts = Rows(discounts, _OWNER, "discount", 1, loose=True)
        self._step_type = LeafReader(STEP_TYPE, copy=True, owner=_OWNER, field="step_type")
        self._needs_first = any(link.has_state for link in chain.links)
        showing = (x.name for x in chain.links if x.transform.acts and x.transform.observes)
        self._needs_action = next(showing, None)
        layers = chain.init((), seed=0)
        self._layers = Reader(map_leaves(lambda _, x: Array(x.shape, x.dtype), layers))
        # Where each array lies in the links' states, and its shape in one row.
        self._shapes = [(path, leaf.shape) for path, leaf in _indexed(layers)]

    def __reduce__(self) -> Any:
        return Functions, (self._chain,)

    def init(self, batch_shape: Shape, seed: int | None) -> State:
        # With nothing to remember, any step may come first.
        step_type = np.full(batch_shape, LAST if self._needs_first else MID, STEP_TYPE.dtype)[()]
        no = np.zeros(batch_shape, bool)[()]
        return State(step_type, no, no.copy(), self._chain.init(batch_shape, seed))

    def observe(self, state: State, timestep: TimeStep) -> tuple[State, TimeStep]:
        step_type, reward, discount, observation = timestep
        flatten = self._observations.structure.flatten
        try:
            leaves = (step_type, reward, discount, *flatten(observation))
        except SpecError:  # Records are looked for only now, so that dicts pay nothing for them.
            observation = keyed(observation, self._chain.source_spec.observations)
            leaves = (step_type, reward, discount, *flatten(observation))
        xp, batch_shape, state = self._opened(state, namespace_among(leaves))
        step_type = self._read_step_type(xp, step_type, batch_shape)
        first = step_type == FIRST
        spoilt = self._spoilt(xp, state, step_type != FIRST)
        is_unpaid = reward is None and not _known_to_hold(xp, step_type != FIRST)
        if is_unpaid:
            spoilt = spoilt | (step_type != FIRST)
            reward, discount = (
                self._rewards.filled(batch_shape),
                self._discounts.filled(batch_shape),
            )
        reward = self._rewards.reader.read_in(xp, reward, batch_shape)
        discount = self._discounts.reader.read_in(xp, discount, batch_shape)
        if xp.may_hold(first):
            reward = self._rewards.blanked(reward, first)
            discount = self._discounts.blanked(discount, first)
        values = (
            step_type,
            reward,
            discount,
            self._observations.read_in(xp, observation, batch_shape),
        )

        layers, seen = self._chain.observe(state.layers, values, batch_shape)

        if xp is not NUMPY:
            # `scan` needs the state's dtypes to stay.
            layers = self._layers.read_in(xp, layers, batch_shape)
            seen = _as_nan(xp, seen, spoilt) if xp.may_hold(spoilt) else seen
        if is_unpaid:
            seen = seen._replace(reward=None, discount=None)
        last = seen.step_type
        last = _STEP_TYPES[last] if type(last) is StepType else xp.copy(last)
        return _new_tuple(State, (last, _flags(state.acted, False), spoilt, layers)), seen

    def act(self, state: State, action: ValueTree) -> tuple[State, ValueTree]:
        is_leaf = self._actions.structure.is_leaf and type(action) is np.ndarray
        xp, batch_shape, state = self._opened(state, NUMPY if is_leaf else namespace_in(action))
        action = self._actions.read_in(xp, action, batch_shape)
        layers, action = self._chain.act(state.layers, action, batch_shape, state.step_type != LAST)
        layers = layers if xp is NUMPY else self._layers.read_in(xp, layers, batch_shape)
        acted = _flags(state.acted, True)
        return _new_tuple(State, (state.step_type, acted, state.spoilt, layers)), action

    def _opened(self, state: Any, xp: Namespace) -> tuple[Namespace, Shape, State]:
        """The library to work in, the leading axes, and the state in that library."""
        if type(state) is not State:
            raise TypeError(
                f"{_OWNER}: expected a state first, got {type(state).__name__}. {_STATE_FIX}"
            )
        own, batch_shape = namespace(state.step_type), tuple(state.step_type.shape)
        if xp is own is NUMPY and self._has_layout(state.layers, batch_shape):
            return xp, batch_shape, state
        if xp is NUMPY and own is not NUMPY and to_numpy(state) is None:
            xp = own
        try:
            layers = self._layers.read_in(xp, state.layers, batch_shape)
        except SpecError as error:
            raise ValueError(f"{_OWNER}: the state is of other layers. {_STATE_FIX}") from error
        flags = to_numpy(state[:3]) if xp is NUMPY else map(xp.constant, state[:3])
        return xp, batch_shape, State(*flags, layers)  # type: ignore[call-arg]

    def _has_layout(self, layers: Any, batch_shape: Shape) -> bool:
        """A quick look, which spares NumPy's own states a reading."""
        try:
            for path, shape in self._shapes:
                part = layers
                for index in path:
                    part = part[index]
                if part.shape != batch_shape + shape:
                    return False
        except (LookupError, TypeError, AttributeError):
            return False
        return len(layers) == len(self._chain.links)

    def _read_step_type(self, xp: Namespace, step_type: Any, batch_shape: Shape) -> LeafValue:
        if type(step_type) is StepType and xp is NUMPY and not batch_shape:
            return step_type
        if (
            shape := tuple(getattr(step_type, "shape", None) or np.shape(step_type))
        ) != batch_shape:
            raise SpecError(
                f"expected the state's leading axes {batch_shape}, got {shape}",
                f"Give a step type for each row, or make the state with init({shape}).",
            ).within(_OWNER, "step_type")
        if xp is NUMPY:
            step_type = self._step_type.read_action(step_type, batch_shape)
            return step_type if batch_shape else StepType(int(step_type))
        return self._step_type.in_range(self._step_type.read_in(xp, step_type, batch_shape))

    def _spoilt(self, xp: Namespace, state: State, goes_on: Any) -> Any:
        """The rows whose values would be wrong. Where that can be seen, it is an error."""
        lacks = state.step_type == LAST
        if self._needs_action is not None:
            lacks = lacks | ~state.acted
        if not xp.may_hold(lacks) and not xp.may_hold(state.spoilt):
            return state.spoilt
        if not _known_to_hold(xp, lacks & goes_on):
            return (state.spoilt | lacks) & goes_on
        index = tuple(np.argwhere(xp.peek(lacks & goes_on))[0].tolist())
        if xp.peek(state.step_type)[index] != LAST:
            raise ValueError(
                f"{_OWNER}: {self._needs_action} needs the last action, and there was none. "
                "Call act before each observe, but for FIRST."
            )
        row = f" in row {list(index)}" * bool(index)
        raise ValueError(
            f"{_OWNER}: expected FIRST{row}, since no episode is under way. Begin with FIRST, "
            "and restart the source whenever observe returns LAST."
        )


def _known_to_hold(xp: Namespace, mask: Any) -> bool:
    return NUMPY.may_hold(xp.peek(mask))


def _flags(model: LeafValue, flag: bool) -> LeafValue:
    """Bools like `model`, which are all `flag`."""
    if type(model) is np.bool_:
        return np.True_ if flag else np.False_
    return model | True if flag else model & False


def _indexed(tree: Any, path: tuple[int, ...] = ()) -> Any:
    """Each array in nested tuples and lists, with the indices that lead to it."""
    if not isinstance(tree, (tuple, list)):
        return [(path, tree)]
    return [item for index, part in enumerate(tree) for item in _indexed(part, (*path, index))]


def _as_nan(xp: Namespace, timestep: TimeStep, rows: Any) -> TimeStep:
    """A trace can raise nothing, so these rows get no plausible number."""

    def spoil(_: object, leaf: LeafValue) -> LeafValue:
        if namespace(leaf) is NUMPY or not xp.isdtype(leaf.dtype, "real floating"):
            return leaf
        return xp.select(rows, xp.full_like(leaf, np.nan), leaf)

    return TimeStep(timestep.step_type, *map_leaves(spoil, timestep[1:]))
