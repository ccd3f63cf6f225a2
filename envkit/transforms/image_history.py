"""Stateful transforms that combine an image with those before it."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._types import Keys, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, rebuilt, with_zero
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.images import ImageAxes, channels_last, image_axes, with_axes
from envkit.specs.libraries import Library
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.frames import Frames
from envkit.transforms.images import image_paths
from envkit.transforms.stateful import OnField, require_room, size_of


def _chosen_images(spec: SpecTree, keys: Keys) -> dict[int, tuple[Path, Array]]:
    chosen = image_paths(spec, keys)
    return {i: item for i, item in enumerate(Structure(spec).items()) if item[0] in chosen}


class MaxPool(OnField):
    """Makes each image the maximum of the episode's last `count`."""

    def __init__(self, spec: EnvironmentSpec, count: int, keys: Keys) -> None:
        super().__init__(spec, "observation")
        self._chosen = {
            index: leaf for index, (_, leaf) in _chosen_images(spec.observations, keys).items()
        }
        self._frames = Frames(self, count, False, "repeat", 0)
        self.history_bytes = size_of(self._chosen.values()) * count

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {"frames": [self._frames.empty(leaf, batch_shape) for leaf in self._chosen.values()]}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        held = state["frames"]
        for place, (index, leaf) in enumerate(self._chosen.items()):
            rank = len(leaf.shape)
            held[place] = self._frames.advanced(
                xp, held[place], leaves[index], step_type == FIRST, rank
            )
            leaves[index] = xp.max(held[place], axis=-1 - rank)


class PartialStack(OnField):
    """Keeps the newest image whole, after one `channel` of each of the `count - 1` before."""

    def __init__(self, spec: EnvironmentSpec, count: int, channel: int, keys: Keys) -> None:
        self._channel, self._count = slice(channel, channel + 1), count - 1
        structure, images = Structure(spec.observations), _chosen_images(spec.observations, keys)
        planes = (Array(leaf.shape[:2], leaf.dtype) for _, leaf in images.values())
        self.history_bytes = size_of(planes) * count
        require_room("", self.history_bytes)  # Before its bounds are built.
        leaves = list(structure.leaves)
        for index, (path, leaf) in images.items():
            leaves[index] = self._stacked(path, leaf, channel)
        super().__init__(spec, "observation", structure.unflatten(leaves))
        self._chosen = {index: leaf for index, (_, leaf) in images.items()}

    def _stacked(self, path: Path, leaf: Array, channel: int) -> Array:
        axes = image_axes(leaf) or channels_last(leaf.shape)
        if len(leaf.shape) != 3 or not axes.has_sides_first or channel >= leaf.shape[2]:
            problem = f"shape {leaf.shape} has no channel {channel} on its last axis"
            if len(leaf.shape) == 3 and not axes.has_sides_first:
                problem = f"shape {leaf.shape} has its frames or channels first"
            raise SpecError(problem, "Choose a channel of an image with channels last.", path)
        low, high = (
            np.concatenate([padded[..., self._channel]] * self._count + [bound], 2)
            for padded, bound in zip(bounds(with_zero(leaf)), bounds(leaf), strict=True)
        )
        if self._count:
            role = "trail" if axes.roles[2:] == ["colour"] else "frame"
            axes = ImageAxes((*axes.groups[:2], ((role, low.shape[2]),)))
        return with_axes(rebuilt(leaf, low.shape, leaf.dtype, low, high), axes)

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        shapes = ((leaf.shape[:2], leaf.dtype) for leaf in self._chosen.values())
        return {"earlier": [np.zeros((*batch_shape, *s, self._count), d) for s, d in shapes]}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        earlier = state["earlier"]
        for place, index in enumerate(self._chosen):
            image = leaves[index]
            leaves[index] = xp.concat([earlier[place], image], axis=-1)
            earlier[place] = xp.concat([earlier[place], image[..., self._channel]], axis=-1)[
                ..., 1:
            ]
