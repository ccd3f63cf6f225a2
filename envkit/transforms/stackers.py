"""Acme's `FrameStacker`, and trees of them."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._arguments import reads_switches
from envkit._types import LeafValue, Padding, StackAxis, TimeStep
from envkit.errors import SpecError
from envkit.specs.structure import Structure, leaves_with_paths, map_leaves
from envkit.transforms.frames import FrameBuffer
from envkit.transforms.stages import Stage


class FrameStacker:
    """Stacks the frames of one leaf, oldest first. Arguments are as for the wrapper.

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


class Stackers(Stage):
    """Runs the tree of stackers of a subclass that was written for Acme. The tree is its state."""

    obstacle = "it has stackers of its own"

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        if timestep.first():
            reset_all(state)
        return state, stacked(state, timestep)


def stacked(stackers: Any, timestep: TimeStep) -> TimeStep:
    stacks = for_each(lambda stacker, frame: stacker.step(frame), stackers, timestep.observation)
    return timestep._replace(observation=stacks)


def reset_all(stackers: Any) -> None:
    for _, stacker in leaves_with_paths(stackers):
        stacker.reset()


def for_each(function: Callable[[Any, Any], Any], stackers: Any, tree: Any) -> Any:
    """`function(stacker, part)` for each stacker, and the part of `tree` in its place."""
    structure = Structure(map_leaves(lambda *_: Array((), float), stackers))
    return structure.unflatten(
        [*map(function, structure.flatten(stackers), structure.flatten(tree))]
    )


def resume(stacker: FrameStacker, frames: LeafValue, shape: tuple[int, ...]) -> None:
    """Gives a new stacker the frames of an episode that is under way."""
    stacker._buffer.frames, stacker._frame_shape = frames, shape
