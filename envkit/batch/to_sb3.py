"""A batch as a `VecEnv` of Stable-Baselines3."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from envkit._extras import require
from envkit._types import RenderMode
from envkit.batch.base import BatchEnvironment
from envkit.batch.view import BatchView
from envkit.core.batch import batch_layers
from envkit.core.walking import walk
from envkit.errors import UnsupportedError
from envkit.wrappers.monitoring import EpisodeStatisticsWrapper


def _names(kinds: Iterable[type]) -> set[tuple[str, str]]:
    return {(kind.__module__, kind.__qualname__) for kind in kinds}


def _has_layer(member: Any, names: set[tuple[str, str]]) -> bool:
    """By name, so that a worker need not import the classes."""
    return any(names & _names(type(layer).__mro__) for layer in walk(member))


class _Methods:
    """All of the class but its base, which is imported on use."""

    # The base sets these. Its `seed` and `set_options` leave theirs for the next reset.
    num_envs: int
    reset_infos: list[dict[str, Any]]
    _seeds: list[int | None]
    _options: list[dict[str, Any]]

    def __init__(self, batch: BatchEnvironment, render_mode: RenderMode | None) -> None:
        self.batch, self._view = batch, BatchView(batch, render_mode, "to_sb3")
        spaces = self._view.observation_space, self._view.action_space
        super().__init__(batch.size, *spaces)  # type: ignore[call-arg]
        self.metadata: dict[str, Any] = self.metadata | {
            "render_fps": self._view.metadata["render_fps"]
        }

    def reset(self) -> Any:
        if len(self.batch._roster.under_way):  # A reset cancels a step that is under way.
            self._view.receive()
        self._view.reset(np.arange(self.num_envs), list(self._options), self._seeds)
        self._seeds, self._options = [None] * self.num_envs, [{} for _ in range(self.num_envs)]
        self.reset_infos = self.batch.get_info()
        return self._view.observations(copy=False)

    def step_async(self, actions: Any) -> None:
        self._view.send(actions, restarts=False)

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        view = self._view
        reward, terminated, truncated = view.receive()
        done, infos = terminated | truncated, self.batch.get_info()
        for info, is_cut in zip(infos, truncated.tolist(), strict=True):
            info["TimeLimit.truncated"] = is_cut
        for member, final, info in view.restart_ended(done):
            infos[member]["terminal_observation"], self.reset_infos[member] = final, info
        return view.observations(copy=False), reward.astype(np.float32), done, infos

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> list[Any]:
        return self.env_method("render")

    def has_attr(self, attr_name: str) -> bool:
        try:  # The attribute itself might not travel from a worker.
            self.get_attr(attr_name if attr_name in vars(self._view) else f"{attr_name}.__doc__", 0)
        except (AttributeError, UnsupportedError):
            return False
        return True

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self._view.access(attr_name, self._members(indices), None)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        members = self._members(indices)
        self._view.assign(attr_name, members, [value] * len(members))

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        return self._view.access(method_name, self._members(indices), (args, kwargs))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """A wrapper on the whole batch counts for every member."""
        kinds: tuple[type, ...] = (wrapper_class,)
        if wrapper_class is require("stable_baselines3.common.monitor", "sb3").Monitor:
            kinds += (EpisodeStatisticsWrapper,)  # It gives the same `episode` in the info.
        layers, members = batch_layers(self.batch), self._members(indices)
        if any(isinstance(wrapper, kinds) for _, wrapper in layers):
            return [True] * len(members)
        found = layers[0][0]._on_members(_has_layer, _names(kinds))
        return [bool(found) and found[member] for member in members]

    def _members(self, indices: Any) -> list[int]:
        everyone = range(self.num_envs)
        if indices is None:
            return list(everyone)
        return [everyone[i] for i in (indices if np.iterable(indices) else [indices])]


@functools.cache
def _view_class() -> type:
    base = require("stable_baselines3.common.vec_env", "sb3").VecEnv
    return type("BatchVecEnv", (_Methods, base), {"__module__": __name__})


def to_sb3(batch: BatchEnvironment, render_mode: RenderMode | None) -> Any:
    return _view_class()(batch, render_mode)
