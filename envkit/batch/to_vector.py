"""A batch as a Gymnasium vector environment."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from gymnasium import vector
from gymnasium.vector.utils import batch_space

from envkit._types import Mask, RenderMode
from envkit.batch.access import IfCallable
from envkit.batch.autoreset import DISABLED, SAME_STEP, AutoresetMode, mode_name
from envkit.batch.base import BatchEnvironment
from envkit.batch.view import BatchView
from envkit.core.attributes import forwarded

_OWNER = "to_gymnasium"
# Exact types, since an array would drop what a subclass adds, such as an enum's name.
_NUMERIC = {bool, int, float, np.ndarray, *(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG")}


class VectorAdapter(vector.VectorEnv):
    """What `BatchEnvironment.to_gymnasium` returns."""

    def __init__(
        self, batch: BatchEnvironment, render_mode: RenderMode | None, mode: AutoresetMode
    ) -> None:
        self._view = view = BatchView(batch, render_mode, _OWNER)
        self.batch, self.num_envs, self.render_mode = batch, batch.size, view.render_mode
        self._mode = mode_name(_OWNER, mode)
        self.autoreset_mode = getattr(vector, "AutoresetMode", str)(self._mode)
        self.single_observation_space = view.observation_space
        self.single_action_space = view.action_space
        self.observation_space = batch_space(view.observation_space, batch.size)
        self.action_space = batch_space(view.action_space, batch.size)
        self.metadata = {"autoreset_mode": self.autoreset_mode, **view.metadata}

    frozen, statistics = forwarded("batch", "frozen"), forwarded("batch", "statistics")

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        view, options = self._view, dict(options or {})
        members = self.batch._choose("reset", options.pop("reset_mask", None))
        if seed is not None and len(members) == self.num_envs and not np.ndim(seed):
            super().reset(seed=int(seed))
        view.reset(members, options, seed)
        infos = dict(zip(members.tolist(), self.batch.get_info(members), strict=True))
        merged = _merged([infos.get(member, {}) for member in range(self.num_envs)])
        return view.observations(copy=True), merged

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        view = self._view
        with self.batch._turn.lock:
            view.send(actions, restarts=self._mode != DISABLED)
            reward, terminated, truncated = view.receive()
        infos = self.batch.get_info()
        if self._mode == SAME_STEP:
            for member, final, info in view.restart_ended(terminated | truncated):
                infos[member] = {"final_obs": final, "final_info": infos[member], **info}
        # A copy, since Gymnasium's wrappers write to it, and a reset may keep some of its rows.
        observations = view.observations(copy=True)
        return observations, reward.astype(np.float64), terminated, truncated, _merged(infos)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Calls a method of each member, or reads an attribute that is no method."""
        return tuple(self._view.access(name, None, IfCallable(args, kwargs)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """`call` with no arguments, as in Gymnasium."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Sets an attribute of each member. A list or a tuple holds a value for each."""
        if not isinstance(values, (list, tuple)):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(
                f"set_attr: expected {self.num_envs} values, one a member, got {len(values)}."
            )
        self._view.assign(name, None, values)

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(self.batch.render())

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.close()

    def __del__(self) -> None:
        """Gymnasium 1.0 closes here, but the batch may outlive this view of it."""


def _merged(infos: list[dict[Any, Any]]) -> dict[Any, Any]:
    """Members' infos in Gymnasium's form: a column for each key, and under `_key` who has it."""
    merged: dict[Any, Any] = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(infos)):
        has_key = np.array([key in info for info in infos], bool)
        values = [info[key] for info in infos if key in info]
        if key == "final_obs":  # Gymnasium leaves these whole.
            merged[key] = _spread(_objects(values), has_key)
        elif isinstance(values[0], dict) and all(isinstance(value, dict) for value in values):
            merged[key] = _merged([info.get(key, {}) for info in infos])
        else:
            merged[key] = _spread(_column(values), has_key)
        merged[f"_{key}"] = has_key
    return merged


def _column(values: list[Any]) -> Any:
    """An array of one dtype where that changes no value, or else an array of the values."""
    types = set(map(type, values))
    if not types <= _NUMERIC:
        return _objects(values)
    dtypes = {np.asarray(value).dtype for value in values} if np.ndarray in types else types
    try:
        if len(dtypes) == 1:
            return np.array(values, *dtypes)
        column = np.array(values, np.result_type(*dtypes))
    except (OverflowError, TypeError, ValueError):  # A huge integer, or arrays that differ.
        return _objects(values)
    if len({np.dtype(dtype).kind for dtype in dtypes}) == 1:
        return column
    # Numbers of different kinds keep their values, but for integers that a float rounds.
    is_exact = column.dtype.kind in "iuf" and not (abs(column) >= 2**53).any()
    return column if is_exact else _objects(values)


def _objects(values: list[Any]) -> Any:
    return np.fromiter(values, object, len(values))


def _spread(column: Any, mask: Mask) -> Any:
    """A row for every member. One outside `mask` gets 0, or None among objects."""
    if len(column) == len(mask):
        return column
    shape = (len(mask), *column.shape[1:])
    spread = np.full(shape, None) if column.dtype.kind == "O" else np.zeros(shape, column.dtype)
    spread[mask] = column
    return spread
