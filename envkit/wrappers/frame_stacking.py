"""Stacks the last few observations."""

from __future__ import annotations

import copy
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._types import LeafValue, Padding, StackAxis, TimeStep
from envkit.core.episode import EpisodeWrapper
from envkit.errors import SpecError, blaming
from envkit.specs.reading import Reader
from envkit.transforms.frames import FrameBuffer

__all__ = ["FrameStacker", "FrameStackingWrapper"]

_new_tuple = tuple.__new__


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

    @property
    def num_frames(self) -> int:
        return self._buffer.num_frames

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
        return self._buffer.spec(spec)


class FrameStackingWrapper(EpisodeWrapper):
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
        self._reader = Reader(self._specs.observations, self, "observation")
        empty, structure = (
            FrameBuffer(self, num_frames, flatten, padding, axis),
            self._reader.structure,
        )
        self._buffers = [copy.copy(empty) for _ in structure.leaves]
        with blaming(self, "observation"):
            leaves = [empty.spec(leaf, path) for path, leaf in structure.items()]
        self._set_specs(observations=structure.unflatten(leaves))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        for buffer in self._buffers:
            buffer.clear()
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        reader = self._reader
        leaves = reader.leaves(timestep[3])
        for index, buffer in enumerate(self._buffers):
            leaves[index] = buffer.push(leaves[index])
        stacks = reader.structure.unflatten(leaves)
        return _new_tuple(TimeStep, (timestep[0], timestep[1], timestep[2], stacks))


def buffers_of(wrapper: FrameStackingWrapper) -> list[FrameBuffer]:
    """The objects that hold the wrapper's logic, one for each leaf. They also serve a batch."""
    return wrapper._buffers
