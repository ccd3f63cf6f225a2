"""A batch as a Gymnasium vector environment."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import vector
from gymnasium.vector.utils import batch_space

from envkit._types import RenderMode
from envkit.batch.access import IfCallable
from envkit.batch.autoreset import DISABLED, SAME_STEP, AutoresetMode, mode_name
from envkit.batch.protocol import BatchProtocol
from envkit.batch.view import BatchView
from envkit.core.attributes import forwarded

_OWNER = "to_gymnasium"


class VectorAdapter(vector.VectorEnv):
    """What `BatchEnvironment.to_gymnasium` returns."""

    def __init__(
        self, batch: BatchProtocol, render_mode: RenderMode | None, mode: AutoresetMode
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
        return view.observations(), self._merged({}, members, self.batch.get_info(members))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        view = self._view
        with self.batch._turn.lock:
            view.send(actions, restarts=self._mode != DISABLED)
            reward, terminated, truncated = view.receive()
        infos, merged = self.batch.get_info(), {}
        if self._mode == SAME_STEP and len(ended := np.flatnonzero(terminated | truncated)):
            finals = [{"final_obs": view.observation(i), "final_info": infos[i]} for i in ended]
            merged = self._merged({}, ended, finals)
            view.reset(ended)
            infos = self.batch.get_info()
        merged = self._merged(merged, range(self.num_envs), infos)
        return view.observations(), reward.astype(np.float64), terminated, truncated, merged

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

    def _merged(self, merged: dict[str, Any], members: Any, infos: Any) -> dict[str, Any]:
        for index, info in zip(members, infos, strict=True):
            merged = self._add_info(merged, info, int(index))
        return merged
