"""Keeps the last few frames of a leaf, for one environment or a batch."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._arguments import one_of, whole_number
from envkit._types import LeafValue, Mask, Padding, StackAxis
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, with_zero
from envkit.specs.images import image_axes, with_axes
from envkit.specs.structure import Path, Shape

MAX_FRAMES = 100_000
_MAX_BYTES = 2**31


class FrameBuffer:
    """Stacks the frames of one leaf, oldest first. It trusts them to be arrays of one shape.

    The arguments are those of `FrameStackingWrapper`, and `owner` is named if one is wrong.

    Attributes:
        frames: The stack itself, not flattened; None before the first frame.
    """

    def __init__(
        self, owner: object, num_frames: int, flatten: bool, padding: Padding, axis: StackAxis
    ) -> None:
        self.num_frames = whole_number(owner, "num_frames", num_frames, 1, MAX_FRAMES)
        self._flatten = bool(flatten)
        self._repeats = one_of(owner, "padding", padding, ("zero", "repeat")) == "repeat"
        self._last = one_of(owner, "axis", axis, (-1, 0)) == -1
        self.frames: Any = None

    def __deepcopy__(self, memo: dict[int, Any]) -> FrameBuffer:
        # Only the frames change, and a planner copies them for every rollout.
        twin = object.__new__(FrameBuffer)
        vars(twin).update(vars(self), frames=copy.copy(self.frames))
        return twin

    def clear(self) -> None:
        self.frames = None

    def push(self, frame: LeafValue, first: Mask | None = None) -> LeafValue:
        """Adds a frame, and returns the stack as a new array.

        For a batch, `frame` has a leading axis, and the mask `first` marks the rows whose episode
        begins with it.
        """
        frames = self.frames
        if frames is None:
            frames = self._begin(frame, 0 if first is None else 1)
        elif self._shift:
            # One flat move ages every frame; what it smears lands in the newest slot.
            flat = frames.reshape(-1)
            flat[self._older] = flat[self._newer]
            if first is not None and first.any():
                frames[first] = self._padding(frame[first])
        frames[self._newest] = frame
        return frames.reshape(self._shape).copy() if self._flatten else frames.copy()

    def restart(self, rows: Any, frame: LeafValue) -> LeafValue:
        """Begins an episode in these rows of a batch, and returns their stacks. No other ages."""
        frames = self._padding(frame)
        frames[self._newest] = frame
        self.frames[rows] = frames
        return frames.reshape(len(frame), *self._shape[1:])

    def spec(self, leaf: Array, path: Path = ()) -> Array:
        """The spec of the stacks of frames of `leaf`."""
        count, shape = self.num_frames, self._stacked_shape(leaf.shape)
        if math.prod(shape) * leaf.dtype.itemsize > _MAX_BYTES:
            raise SpecError(
                f"{count} frames of shape {leaf.shape} take over 2 GiB",
                "Stack fewer or smaller frames.",
                path,
            )
        if isinstance(leaf, StringArray):
            return StringArray(shape, leaf.string_type, leaf.name)
        stack = Array(shape, leaf.dtype, leaf.name)
        if isinstance(leaf, BoundedArray):
            low, high = self._bounds(leaf, shape)
            stack = bounded(shape, leaf.dtype, low, high, leaf.name)
        axes = image_axes(leaf)
        return with_axes(stack, axes.stacked(count, self._last, self._flatten)) if axes else stack

    def _bounds(self, leaf: BoundedArray, shape: Shape) -> list[Any]:
        if not self._repeats and self.num_frames > 1:
            leaf = with_zero(leaf)
        if not leaf.minimum.ndim and not leaf.maximum.ndim:
            return [leaf.minimum, leaf.maximum]
        axis = -1 if self._last else 0
        return [
            np.expand_dims(bound, axis).repeat(self.num_frames, axis).reshape(shape)
            for bound in bounds(leaf)
        ]

    def _stacked_shape(self, shape: Shape) -> Shape:
        count = self.num_frames
        if self._flatten and shape:
            return (
                (*shape[:-1], shape[-1] * count) if self._last else (shape[0] * count, *shape[1:])
            )
        return (*shape, count) if self._last else (count, *shape)

    def _begin(self, frame: LeafValue, batch_axes: int) -> LeafValue:
        self._axis = axis = frame.ndim if self._last else batch_axes
        self._shift: int = math.prod(frame.shape[axis:])
        self._older, self._newer = slice(-self._shift), slice(self._shift, None)
        self._newest = (*[slice(None)] * axis, -1, ...)
        self._shape = frame.shape[:batch_axes] + self._stacked_shape(frame.shape[batch_axes:])
        self.frames = self._padding(frame)
        return self.frames

    def _padding(self, frame: LeafValue) -> LeafValue:
        if not self._repeats:
            is_text = frame.dtype == object and frame.size
            blank = type(frame.flat[0])() if is_text else 0
            shape = (*frame.shape[: self._axis], self.num_frames, *frame.shape[self._axis :])
            return np.full(shape, blank, frame.dtype)
        return np.expand_dims(frame, self._axis).repeat(self.num_frames, self._axis)
