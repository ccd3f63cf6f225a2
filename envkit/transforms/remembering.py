"""The stage of a stateful transform: restarts, generators, and state that can be handed out."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
from typing import Any

import numpy as np
from dm_env import StepType
from dm_env.specs import Array

from envkit._types import Indices, TimeStep, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import is_numeric
from envkit.specs.libraries import NUMPY, Library, library_of, to_numpy, untraceable
from envkit.specs.rows import Rows
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Shape, Structure, leaves_with_paths, map_leaves
from envkit.transforms.draws import Draws
from envkit.transforms.guarding import Guarded
from envkit.transforms.stages import ActingRows, Stage, blanked, refusing_as
from envkit.transforms.stateful import Stateful, Trusted, require_room

_MID = StepType.MID
_AS_IT_IS = contextlib.nullcontext()


class Remembering(Stage):
    """A stateful transform. This is the one place where FIRST restarts a row's state.

    Attributes:
        transform: It, as one of envkit's own.
    """

    def __init__(
        self, name: str, transform: Stateful, seed: int | None = None, stream: int = 0
    ) -> None:
        self.transform = own = transform if isinstance(transform, Trusted) else Guarded(transform)
        super().__init__(name, own.source_spec, own.spec)
        self.seed, self.stream, self.streams, self.reads = seed, stream, int(own.draws), own.reads
        self.obstacle = own.obstacle
        require_room(name, own.history_bytes)
        self._fresh = {key: part for key, part in own.init(()).items() if key not in own.keeps}

    @functools.cached_property
    def _sides(self) -> list[tuple[Rows, Rows]]:
        """The rows of rewards and of discounts, on the source's side and on the agent's."""
        return [
            (Rows(spec.rewards, blank=0), Rows(spec.discounts, blank=1))
            for spec in (self.source_spec, self.spec)
        ]

    def init(self, lead: Shape, seed: int | None = None, otherwise: int | None = None) -> Any:
        require_room(self.name, self.transform.history_bytes * math.prod(lead))
        state = self.transform.init(lead)
        if self.streams:
            seed = next((item for item in (seed, self.seed) if item is not None), otherwise)
            state["random"] = Draws.seeded(lead, seed, self.stream)
        return state

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        try:
            if timestep[0] is _MID:
                return self.transform.observe(state, timestep)
            return self._observe_rows(state, timestep)
        except SpecError as error:
            error.within(self.name)
            raise

    def _observe_rows(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        step_type, has_reward = timestep[0], timestep[1] is not None
        xp, first = library_of(step_type), step_type == FIRST
        if xp is not NUMPY and self._needs_numpy:
            return xp.from_numpy(self._observe_rows(*self._in_numpy(state, timestep)))
        starts = xp.may_hold(first)
        if starts:
            for key, fresh in self._fresh.items():
                state[key] = _restarted(xp, state[key], fresh, first)
        pays = "reward" in self.reads
        if pays and not has_reward:
            lead = tuple(getattr(step_type, "shape", ()))
            reward, discount = (_filled(xp, rows, lead) for rows in self._sides[0])
            timestep = timestep._replace(reward=reward, discount=discount)
        with _AS_IT_IS if xp is NUMPY else refusing_as(self.name):
            state, timestep = self.transform.observe(state, timestep)
        if pays and not has_reward:
            timestep = timestep._replace(reward=None, discount=None)
        elif pays and starts:
            pairs = zip(self._sides[1], timestep[1:3], strict=True)
            reward, discount = (blanked(xp, rows, value, first) for rows, value in pairs)
            timestep = timestep._replace(reward=reward, discount=discount)
        return state, timestep

    def act(self, state: Any, action: ValueTree, rows: ActingRows) -> tuple[Any, ValueTree]:
        if "action" not in self.reads:
            return state, action
        if rows.xp is NUMPY and not self.streams:
            return self.transform.act(state, action)
        if not self._needs_numpy:
            with refusing_as(self.name):
                return self.transform.act(state, action)
        if rows.xp is not NUMPY:
            state, (action, active) = self._in_numpy(state, (action, rows.active))
            return rows.xp.from_numpy(self.act(state, action, ActingRows(NUMPY, rows.lead, active)))
        draws = state["random"]
        draws.active = rows.active
        try:
            return self.transform.act(state, action)
        finally:
            draws.active = True

    def mark(self, state: Any) -> Any:
        if "action" not in self.reads:
            return state, None
        return _shallow(state), state["random"].position() if self.streams else None

    def rewound(self, mark: Any) -> Any:
        state, position = mark
        if position is not None:
            state["random"].seek(position)
        return _shallow(state)

    @functools.cached_property
    def _needs_numpy(self) -> bool:
        return bool(self.streams) or not all(map(is_numeric, self._layout.leaves))

    def _in_numpy(self, state: Any, value: Any) -> Any:
        known = to_numpy((state, value))
        if known is None:
            cause = "it draws random numbers from NumPy" if self.streams else "it keeps text"
            raise untraceable(self.name, cause)
        return map_leaves(lambda _, x: np.array(x) if isinstance(x, np.ndarray) else x, known)

    def reseed(self, state: Any, seed: int, members: Indices | None = None) -> None:
        if self.streams and members is None:
            self.seed = seed
            state["random"] = Draws.seeded(state["random"].shape, seed, self.stream)
        elif self.streams:
            for member in members:  # type: ignore[union-attr]
                state["random"][member, ...] = Draws.seeded((), seed, self.stream)

    def imported(self, state: Any, xp: Library, lead: Shape) -> Any:
        arrays = {key: part for key, part in state.items() if key != "random"}
        leaves = self._layout.flatten(arrays)
        for index, (given, leaf) in enumerate(zip(leaves, self._layout.leaves, strict=True)):
            if tuple(given.shape) != lead + leaf.shape:
                raise ValueError(f"{self.name} has a state of shape {lead + leaf.shape}.")
            if xp is NUMPY or not is_numeric(leaf):
                leaves[index] = np.array(np.asarray(given), leaf.dtype, order="C")
            else:
                leaves[index] = xp.astype(xp.copy(given), leaf.dtype)
        own = self._layout.unflatten(leaves)
        if self.streams:
            own["random"] = Draws.from_array(self._in_numpy(state["random"], ())[0])
        return own

    @functools.cached_property
    def _layout(self) -> Structure:
        return Structure(map_leaves(lambda _, x: Array(x.shape, x.dtype), self.transform.init(())))

    def exported(self, state: Any, xp: Library) -> Any:
        arrays = {key: part for key, part in state.items() if key != "random"}
        pairs = zip(self._layout.flatten(arrays), self._layout.leaves, strict=True)
        # In the dtypes of `init`, whatever the arithmetic has promoted them to.
        leaves = [
            np.asarray(x, leaf.dtype)
            if xp is NUMPY or not is_numeric(leaf)
            else xp.astype(xp.constant(x), leaf.dtype)
            for x, leaf in pairs
        ]
        arrays = self._layout.unflatten(leaves)
        return (
            {**arrays, "random": xp.constant(state["random"].to_array())}
            if self.streams
            else arrays
        )

    def frozen_copy(self) -> Stage:
        twin = copy.copy(self)
        twin.transform = self.transform.frozen_copy()
        return twin

    def seeded(self, seed: int | None, shift: int = 0) -> Stage:
        twin = copy.copy(self)
        twin.seed, twin.stream = self.seed if seed is None else seed, self.stream + shift
        return twin

    def source(self) -> object:
        return self.transform.inner if isinstance(self.transform, Guarded) else self.transform

    def save_shared(self) -> Any:
        return self.transform.save_shared()

    def load_shared(self, saved: Any) -> None:
        self.transform.load_shared(saved)


def _shallow(state: dict[str, Any]) -> dict[str, Any]:
    """Enough to undo `act`, which replaces arrays. A delay writes only to a slot that is spent."""
    return {key: part.copy() if type(part) is list else part for key, part in state.items()}


def _restarted(xp: Library, part: Any, fresh: Any, first: Any) -> Any:
    if isinstance(fresh, (np.ndarray, np.generic)):
        return xp.put_rows(part, first, fresh)
    if type(fresh) is list:
        return [_restarted(xp, *pair, first) for pair in zip(part, fresh, strict=True)]
    leaves = (leaf for _, leaf in leaves_with_paths(part))
    return map_leaves(lambda _, leaf: xp.put_rows(next(leaves), first, leaf), fresh)


def _filled(xp: Library, rows: Rows, lead: Shape) -> ValueTree:
    leaves = (np.broadcast_to(blank, lead + blank.shape).copy()[()] for blank in rows.blanks)
    return rows.unflatten([xp.constant(leaf) for leaf in leaves])
