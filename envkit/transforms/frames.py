"""Stacks the last few frames of each leaf."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._arguments import one_of, whole_number
from envkit._types import LeafValue
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, with_zero
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.images import image_axes, with_axes
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Constant, Path, Shape, Structure
from envkit.transforms.stateful import MAX_BYTES, OnField, blank, require_room, size_of

MAX_FRAMES = 100_000


class Frames(Constant):
    """How frames are stacked, oldest first. Arguments are as for `FrameStackingWrapper`.

    `owner` is named if one is wrong.
    """

    def __init__(
        self, owner: object, num_frames: int, flatten: bool, padding: str, axis: int
    ) -> None:
        self.num_frames = whole_number(owner, "num_frames", num_frames, 1, MAX_FRAMES)
        self._flatten = flatten
        self._repeats = one_of(owner, "padding", padding, ("zero", "repeat")) == "repeat"
        self._last = one_of(owner, "axis", axis, (-1, 0)) == -1

    def empty(self, leaf: Array, lead: Shape) -> LeafValue:
        """The frames before an episode's start, not flattened."""
        axis = len(lead) + len(leaf.shape) * self._last
        return np.expand_dims(blank(leaf, lead), axis).repeat(self.num_frames, axis)

    def advanced(
        self, xp: Library, frames: LeafValue, frame: LeafValue, first: Any, rank: int
    ) -> LeafValue:
        """`frames`, which it may write to, with one more. A frame has `rank` axes."""
        after = 0 if self._last else rank
        if self._repeats and xp.may_hold(first):
            frames = xp.put_rows(frames, first, xp.expand_dims(frame, axis=-1 - after))
        return xp.shifted(frames, frame, after)

    def push(
        self, xp: Library, frames: LeafValue, frame: LeafValue, first: Any, rank: int
    ) -> tuple[LeafValue, LeafValue]:
        """`advanced`, and a copy of the result as the stack."""
        frames = self.advanced(xp, frames, frame, first, rank)
        if not (self._flatten and rank):
            return frames, xp.copy(frames)
        lead = frame.ndim - rank
        shape = (*frame.shape[:lead], *self._stacked_shape(tuple(frame.shape[lead:])))
        return frames, xp.copy(frames.reshape(shape))

    def spec(self, leaf: Array, path: Path = ()) -> Array:
        """The spec of the stacks of frames of `leaf`."""
        count, shape = self.num_frames, self._stacked_shape(leaf.shape)
        if math.prod(shape) * leaf.dtype.itemsize > MAX_BYTES:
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


class FrameStack(OnField):
    """Stacks every leaf of the observation."""

    def __init__(self, spec: EnvironmentSpec, frames: Frames) -> None:
        structure = Structure(spec.observations)
        self._frames, self.history_bytes = frames, size_of(structure.leaves) * frames.num_frames
        if len(structure.leaves) > 1:  # One leaf's own error says more.
            require_room("", self.history_bytes)
        stacks = [frames.spec(leaf, path) for path, leaf in structure.items()]
        super().__init__(spec, "observation", structure.unflatten(stacks))
        self._ranks = [(index, len(leaf.shape)) for index, leaf in enumerate(structure.leaves)]

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {"frames": [self._frames.empty(leaf, batch_shape) for leaf in self.structure.leaves]}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        held, first = state["frames"], step_type == FIRST
        for index, rank in self._ranks:
            held[index], leaves[index] = self._frames.push(
                xp, held[index], leaves[index], first, rank
            )


class FrameBuffer:
    """`Frames` with its own state, for code that is handed NumPy frames one by one, and no spec.

    Attributes:
        frames: The frames, not flattened; None before the first.
    """

    def __init__(
        self, owner: object, num_frames: int, flatten: bool, padding: str, axis: int
    ) -> None:
        self.stacking = Frames(owner, num_frames, flatten, padding, axis)
        self.frames: Any = None

    def clear(self) -> None:
        self.frames = None

    def push(self, frame: LeafValue, first: Any = None) -> LeafValue:
        """Adds a frame, and returns the stack. For a batch, `first` marks the rows that begin."""
        rank = frame.ndim - (first is not None)
        if self.frames is None or (first is not None and first.any()):
            shape, is_text = frame.shape[frame.ndim - rank :], frame.dtype == object and frame.size
            leaf = StringArray(shape, type(frame.flat[0])) if is_text else Array(shape, frame.dtype)
            if self.frames is None:
                require_room("FrameStacker", frame.nbytes * self.stacking.num_frames)
                self.frames = self.stacking.empty(leaf, frame.shape[: frame.ndim - rank])
                first = True
            else:
                self.frames[first] = self.stacking.empty(leaf, ())
        first = False if first is None else first
        self.frames, stack = self.stacking.push(NUMPY, self.frames, frame, first, rank)
        return stack
