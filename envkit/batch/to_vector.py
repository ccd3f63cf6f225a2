"""A batch as a Gymnasium vector environment."""

from __future__ import annotations

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, vector
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from envkit._arguments import one_of
from envkit._seeds import member_seed
from envkit._types import Indices, RenderMode, ValueTree
from envkit.batch.autoreset import DISABLED, SAME_STEP, AutoresetMode, mode_name
from envkit.batch.protocol import BatchProtocol
from envkit.bridges.to_gymnasium import SpaceView, require_scalars
from envkit.errors import UnsupportedError
from envkit.specs.step_types import LAST

_OWNER = "to_gymnasium"
_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class VectorAdapter(vector.VectorEnv):
    """What `BatchEnvironment.to_gymnasium` returns."""

    def __init__(
        self, batch: BatchProtocol, render_mode: RenderMode | None, mode: AutoresetMode
    ) -> None:
        require_scalars(_OWNER, batch.reward_spec(), batch.discount_spec())
        self.batch, self.num_envs = batch, batch.size
        self._mode = mode_name(_OWNER, mode)
        self.render_mode = one_of(_OWNER, "render_mode", render_mode, (None, "rgb_array"))
        if render_mode is not None and not batch._can_render():
            raise UnsupportedError(
                f"{_OWNER}: {batch!r} gives no RGB frames. Leave render_mode out."
            )
        self._observations = SpaceView(batch.observation_spec(), _OWNER, "observation")
        self._actions = SpaceView(batch.action_spec(), _OWNER, "action")
        self.single_observation_space = self._observations.space()
        self.single_action_space = self._actions.space()
        self.observation_space = batch_space(self.single_observation_space, batch.size)
        self.action_space = batch_space(self.single_action_space, batch.size)
        self.metadata = {
            "autoreset_mode": getattr(vector, "AutoresetMode", str)(self._mode),
            "render_modes": ["rgb_array"] if batch._can_render() else [],
            "render_fps": 30,
        }
        self._latest: Any = None

    @property
    def frozen(self) -> bool:
        """Whether the normalisers inside have stopped updating their statistics."""
        return self.batch.frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self.batch.frozen = frozen

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        batch, options = self.batch, dict(options or {})
        members = batch._choose("reset", options.pop("reset_mask", None))
        if options:
            raise UnsupportedError(f"{_OWNER}: a batch takes no reset option but reset_mask.")
        whole = len(members) == self.num_envs
        if not whole and self._latest is None:
            raise gymnasium.error.ResetNeeded("Reset all members before resetting some.")
        if seed is not None:
            self._reseed(seed, members, whole)
        if self._latest is None:
            self._latest = batch._field_rows.observations.blank(self.num_envs)
        batch._field_rows.observations.put(self._latest, members, batch.reset(members).observation)
        return self._outward(), self._merged({}, members, batch.get_info(members))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        batch, rows = self.batch, self.batch._field_rows.observations
        if self._latest is None or (self._mode == DISABLED and batch._ended.any()):
            raise gymnasium.error.ResetNeeded("Call reset: a member has no episode under way.")
        before = batch._ended.copy()
        try:
            step_type, reward, discount, self._latest = batch.step(self._inward(actions))
        except BaseException:
            if (batch._ended != before).any():  # Gymnasium cannot say that these were cut off.
                self._latest = None
            raise
        last = step_type == LAST
        terminated = last & (discount == 0)
        infos, merged = batch.get_info(), {}
        if self._mode == SAME_STEP and last.any():
            ended = np.flatnonzero(last)
            finals = [
                {
                    "final_obs": self._observations.to_gymnasium(rows.take(self._latest, index)),
                    "final_info": infos[index],
                }
                for index in ended
            ]
            merged = self._merged({}, ended, finals)
            rows.put(self._latest, ended, batch.reset(ended).observation)
            infos = batch.get_info()
        merged = self._merged(merged, range(self.num_envs), infos)
        return self._outward(), reward.astype(np.float64), terminated, last & ~terminated, merged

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

    def _reseed(self, seed: Any, members: Indices, whole: bool) -> None:
        if np.ndim(seed) and len(seed) != self.num_envs:
            raise ValueError(f"{_OWNER}: expected {self.num_envs} seeds, got {len(seed)}.")
        try:
            if whole and not np.ndim(seed):
                super().reset(seed=int(seed))
                self.batch.reseed(int(seed) % 2**32)
                return
            for index in members.tolist():
                own = seed[index] if np.ndim(seed) else member_seed(int(seed) % 2**32, index)
                if own is not None:
                    self.batch.call("reseed", int(own) % 2**32, members=[index])
        except UnsupportedError as error:
            warnings.warn(f"The seed does not reach the batch: {error}", stacklevel=3)

    def _outward(self) -> Any:
        space, rows = self.single_observation_space, self.batch._field_rows.observations
        if isinstance(space, _ARRAYS):
            return self._latest.astype(self.observation_space.dtype)
        values = rows.split(rows.flatten(self._latest), self.num_envs)
        values = list(map(self._observations.to_gymnasium, values))
        empty: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, values, empty)

    def _inward(self, actions: Any) -> ValueTree:
        if isinstance(self.single_action_space, _ARRAYS):
            return actions
        batch, rows = self.batch, self.batch._field_rows.actions
        values = [
            rows.unflatten(rows.blanks) if ignored else self._actions.from_gymnasium(action)
            for action, ignored in zip(
                iterate(self.action_space, actions), batch._ended, strict=True
            )
        ]
        return rows.unflatten(rows.stack(values))
