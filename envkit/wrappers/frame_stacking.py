"""Stacks the last few observations."""

from __future__ import annotations

import copy
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._types import LeafValue, Padding, StackAxis
from envkit.core.stateful import StageWrapper
from envkit.errors import SpecError, blaming
from envkit.transforms.frames import FrameBuffer, Frames, FrameStack

__all__ = ["FrameStacker", "FrameStackingWrapper"]


class FrameStacker:
    """Stacks the frames of one leaf, oldest first. Arguments are as for the wrapper.

    >>> stacker = FrameStacker(3)
    >>> [stacker.step(frame).tolist() for frame in (1, 2)]
    [[0, 0, 1], [0, 1, 2]]
    """

    def __init__(
        self,
        num_frames: int,
        flatten: bool = False,
        *,
        padding: Padding = "zero",
        axis: StackAxis = -1,
    ) -> None:
        self._buffer = FrameBuffer(self, num_frames, flatten, padding, axis)

    def __copy__(self) -> FrameStacker:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _buffer=copy.deepcopy(self._buffer))
        return twin

    @property
    def num_frames(self) -> int:
        return self._buffer.stacking.num_frames

    def reset(self) -> None:
        """Forgets every frame."""
        self._buffer.clear()

    def step(self, frame: LeafValue, first: Any = None) -> LeafValue:
        """Adds a frame, and returns the stack as a new array.

        For a batch, `frame` has a leading axis, and the boolean vector `first` marks the rows
        whose episode begins with it.
        """
        frame = np.asarray(frame, object if isinstance(frame, (str, bytes)) else None)
        if self._buffer.frames is None:
            self._frame_shape = frame.shape
        elif frame.shape != self._frame_shape:
            raise SpecError(
                f"expected shape {self._frame_shape}, got {frame.shape}",
                "Keep one shape for all frames.",
            )
        return self._buffer.push(frame, first)

    def update_spec(self, spec: Array) -> Array:
        """The spec of the stacks of frames of `spec`."""
        return self._buffer.stacking.spec(spec)


class FrameStackingWrapper(StageWrapper):
    """Stacks the last `num_frames` observations on a new axis of every leaf, oldest first.

    >>> from envkit.testing import fakes
    >>> env = FrameStackingWrapper(fakes.CountingEnvironment(), 3)
    >>> [env.step(0).observation["step"].tolist() for _ in range(3)]
    [[0, 0, 0], [0, 0, 1], [0, 1, 2]]

    Args:
        environment: The environment to wrap.
        num_frames: How many observations a stack holds.
        flatten: Merges the new axis into its neighbour. A scalar gives `(num_frames,)` anyway.
        padding: What stands before the episode's start: `"zero"`, which widens bounds to hold
            0, or `"repeat"`, the first observation.
        axis: -1 for a new last axis, or 0 for a new first one.
    """

    _first_is_a_step = True

    def __init__(
        self,
        environment: dm_env.Environment,
        num_frames: int = 4,
        flatten: bool = False,
        *,
        padding: Padding = "zero",
        axis: StackAxis = -1,
    ) -> None:
        super().__init__(environment)
        frames = Frames(self, num_frames, flatten, padding, axis)
        with blaming(self, "observation"):
            self._use(FrameStack(self._specs, frames))
