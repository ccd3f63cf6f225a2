"""Wrappers that combine an image with those before it."""

from __future__ import annotations

import collections
import functools
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._arguments import whole_number
from envkit._types import Keys, LeafValue
from envkit.core.leafwise import LeafFilter, LeafwiseWrapper
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, rebuilt, with_zero
from envkit.specs.images import ImageAxes, channels_last, image_axes, with_axes
from envkit.specs.structure import Path
from envkit.transforms.images import image_paths

_MAX_FRAMES = 1000


class _MaxPool(LeafFilter):
    def __init__(self, leaf: Array, num_frames: int) -> None:
        self.spec = leaf
        self._earlier: collections.deque[Any] = collections.deque(maxlen=num_frames - 1)

    def reset(self) -> None:
        self._earlier.clear()

    def step(self, value: LeafValue, random: Any) -> LeafValue:
        pooled = functools.reduce(np.maximum, self._earlier, value)
        self._earlier.append(value.copy())
        return pooled


class MaxPoolWrapper(LeafwiseWrapper):
    """Makes each image the element-wise maximum of the episode's last `num_frames`.

    Beneath `ActionRepeatWrapper`, it pools the last of the skipped frames, which undoes a
    console's flicker. `keys` is as for `transforms.Resize`.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        num_frames: int = 2,
        keys: Keys = None,
    ) -> None:
        super().__init__(environment)
        count = whole_number(self, "num_frames", num_frames, 1, _MAX_FRAMES)
        self._filter(
            "observation",
            lambda spec: image_paths(spec, keys),
            lambda _, leaf: _MaxPool(leaf, count),
        )


class _PartialStack(LeafFilter):
    def __init__(self, path: Path, leaf: Array, num_frames: int, channel: int) -> None:
        axes = image_axes(leaf) or channels_last(leaf.shape)
        if len(leaf.shape) != 3 or not axes.has_sides_first or channel >= leaf.shape[2]:
            problem = f"shape {leaf.shape} has no channel {channel} on its last axis"
            raise SpecError(problem, "Choose a channel of an image with channels last.", path)
        self._channel, self._count = slice(channel, channel + 1), num_frames - 1
        low, high = (
            np.concatenate([padded[..., self._channel]] * self._count + [bound], 2)
            for padded, bound in zip(bounds(with_zero(leaf)), bounds(leaf), strict=True)
        )
        if self._count:
            role = "trail" if axes.roles[2:] == ["colour"] else "frame"
            axes = ImageAxes((*axes.groups[:2], ((role, low.shape[2]),)))
        self.spec = with_axes(rebuilt(leaf, low.shape, leaf.dtype, low, high), axes)

    def reset(self) -> None:
        self._earlier = np.zeros((*self.spec.shape[:2], self._count), self.spec.dtype)

    def step(self, value: LeafValue, random: Any) -> LeafValue:
        stacked = np.concatenate([self._earlier, value], 2)
        self._earlier = np.concatenate([self._earlier, value[..., self._channel]], 2)[..., 1:]
        return stacked


class PartialFrameStackingWrapper(LeafwiseWrapper):
    """Keeps the newest image whole, after one `channel` of each of the `num_frames - 1` before.

    An image of C channels gets C + num_frames - 1, oldest first, with zeros before the
    episode's start. `keys` is as for `transforms.Resize`.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        num_frames: int = 4,
        channel: int = 1,
        keys: Keys = None,
    ) -> None:
        super().__init__(environment)
        count = whole_number(self, "num_frames", num_frames, 1, _MAX_FRAMES)
        index = whole_number(self, "channel", channel, 0)
        self._filter(
            "observation",
            lambda spec: image_paths(spec, keys),
            lambda path, leaf: _PartialStack(path, leaf, count, index),
        )
