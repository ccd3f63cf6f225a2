"""Acme's `FrameStacker`, for code that is handed NumPy frames one by one, and no spec."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import Array, StringArray

from envkit._arguments import reads_switches
from envkit._types import LeafValue, Padding, StackAxis
from envkit.errors import SpecError
from envkit.specs.namespaces import NUMPY
from envkit.transforms.stateful import require_room
from envkit.transforms.windows import Frames


class FrameStacker:
    """Stacks the last `num_frames` frames of one leaf, oldest first.

    `flatten`, `padding` and `axis` are as for `FrameStackingWrapper`.

    >>> stacker = FrameStacker(3)
    >>> [stacker.step(frame).tolist() for frame in (1, 2)]
    [[0, 0, 1], [0, 1, 2]]
    """

    @reads_switches
    def __init__(
        self,
        num_frames: int,
        flatten: bool = False,
        *,
        padding: Padding = "zero",
        axis: StackAxis = -1,
    ) -> None:
        self._frames = Frames(self, num_frames, flatten, padding, axis)
        self._window: Any = None

    @property
    def num_frames(self) -> int:
        return self._frames.length

    def reset(self) -> None:
        """Forgets every frame."""
        self._window = None

    def step(self, frame: LeafValue, first: Any = None) -> LeafValue:
        """Adds a frame, and returns the stack as a new array.

        For a batch, `frame` has a leading axis, and the boolean vector `first` marks the rows
        whose episode begins with it.
        """
        frame = np.asarray(frame, object if isinstance(frame, (str, bytes)) else None)
        batch_shape, window = frame.shape[: first is not None], self._window
        shape = frame.shape[len(batch_shape) :]
        if window is None:
            require_room(self, frame.nbytes * self.num_frames)
            window, first = self._frames.empty(_spec_of(frame, shape), batch_shape), True
            self._frame_shape = frame.shape
        elif frame.shape != self._frame_shape:
            raise SpecError(
                f"expected shape {self._frame_shape}, got {frame.shape}",
                "Keep one shape for all frames.",
            )
        elif NUMPY.may_hold(first):
            window = NUMPY.select(first, self._frames.empty(_spec_of(frame, shape), ()), window)
        self._window = self._frames.advanced(NUMPY, window, frame, first, shape)
        return self._frames.stack(self._window, shape).copy()

    def update_spec(self, spec: Array) -> Array:
        """The spec of the stacks of frames of `spec`."""
        return self._frames.spec(spec)


def _spec_of(frame: LeafValue, shape: tuple[int, ...]) -> Array:
    is_text = frame.dtype == object and frame.size
    return StringArray(shape, type(frame.flat[0])) if is_text else Array(shape, frame.dtype)


def stacker_of(frames: Frames, leaf: Array, window: LeafValue | None) -> FrameStacker:
    """A stacker that goes on from a layer's window, if an episode is under way."""
    stacker = FrameStacker(1)
    stacker._frames, stacker._window, stacker._frame_shape = frames, window, leaf.shape
    return stacker
