"""Stacks the last few observations."""

from __future__ import annotations

import math
from typing import Any

import dm_env
import numpy as np
from dm_env import TimeStep
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._arguments import one_of, whole_number
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, with_zero
from envkit.specs.reading import Reader
from envkit.specs.structure import Path, Shape
from envkit.wrappers.base import EpisodeWrapper

__all__ = ["FrameStacker", "FrameStackingWrapper"]

_MAX_FRAMES = 100_000
_MAX_BYTES = 2**31
_new_tuple = tuple.__new__


class FrameStacker:
    """Stacks the frames of one leaf, oldest first. Arguments are as for the wrapper.

    >>> stacker = FrameStacker(3)
    >>> [stacker.step(frame).tolist() for frame in (1, 2)]
    [[0, 0, 1], [0, 1, 2]]
    """

    def __init__(
        self, num_frames: int, flatten: bool = False, *, padding: str = "zero", axis: int = -1
    ) -> None:
        self._num_frames = whole_number(self, "num_frames", num_frames, 1, _MAX_FRAMES)
        self._flatten = bool(flatten)
        self._repeats = one_of(self, "padding", padding, ("zero", "repeat")) == "repeat"
        self._last = one_of(self, "axis", axis, (-1, 0)) == -1
        self._frames: Any = None

    @property
    def num_frames(self) -> int:
        return self._num_frames

    def reset(self) -> None:
        """Forgets every frame."""
        self._frames = None

    def step(self, frame: Any, first: Any = None) -> Any:
        """Adds a frame, and returns the stack as a new array.

        For a batch, `frame` has a leading axis, and the boolean vector `first` marks the rows
        whose episode begins with it.
        """
        frame = np.asarray(frame, object if isinstance(frame, (str, bytes)) else None)
        frames = self._frames
        if frames is None:
            frames = self._begin(frame, 0 if first is None else 1)
        elif frame.shape != self._frame_shape:
            raise SpecError(
                f"expected shape {self._frame_shape}, got {frame.shape}",
                "Keep one shape for all frames.",
            )
        elif self._shift:
            # One flat move ages every frame; what it smears lands in the newest slot.
            flat = frames.reshape(-1)
            flat[: -self._shift] = flat[self._shift :]
            if first is not None and first.any():
                frames[first] = self._padding(frame[first])
        frames[self._newest] = frame
        return frames.reshape(self._shape).copy()

    def update_spec(self, spec: Array) -> Array:
        """The spec of the stacks of frames of `spec`."""
        shape = self._stacked_shape(spec.shape)
        if math.prod(shape) * spec.dtype.itemsize > _MAX_BYTES:
            raise SpecError(
                f"{self._num_frames} frames of shape {spec.shape} take over 2 GiB",
                "Stack fewer or smaller frames.",
            )
        if isinstance(spec, StringArray):
            return StringArray(shape, spec.string_type, spec.name)
        if not isinstance(spec, BoundedArray):
            return Array(shape, spec.dtype, spec.name)
        if not self._repeats and self._num_frames > 1:
            spec = with_zero(spec)
        low, high = spec.minimum, spec.maximum
        if low.ndim or high.ndim:
            axis = -1 if self._last else 0
            low, high = (
                np.expand_dims(bound, axis).repeat(self._num_frames, axis).reshape(shape)
                for bound in bounds(spec)
            )
        return bounded(shape, spec.dtype, low, high, spec.name)

    def _stacked_shape(self, shape: Shape) -> Shape:
        count = self._num_frames
        if self._flatten and shape:
            return (
                (*shape[:-1], shape[-1] * count) if self._last else (shape[0] * count, *shape[1:])
            )
        return (*shape, count) if self._last else (count, *shape)

    def _begin(self, frame: Any, batch_axes: int) -> Any:
        self._axis = axis = frame.ndim if self._last else batch_axes
        self._frame_shape: Shape = frame.shape
        self._shift: int = math.prod(frame.shape[axis:])
        self._newest = (*[slice(None)] * axis, -1, ...)
        self._shape = frame.shape[:batch_axes] + self._stacked_shape(frame.shape[batch_axes:])
        self._frames = self._padding(frame)
        return self._frames

    def _padding(self, frame: Any) -> Any:
        if not self._repeats:
            is_text = frame.dtype == object and frame.size
            blank = type(frame.flat[0])() if is_text else 0
            shape = (*frame.shape[: self._axis], self._num_frames, *frame.shape[self._axis :])
            return np.full(shape, blank, frame.dtype)
        return np.expand_dims(frame, self._axis).repeat(self._num_frames, self._axis)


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

    _constants = EpisodeWrapper._constants | {"_reader"}

    def __init__(
        self,
        environment: dm_env.Environment,
        num_frames: int = 4,
        flatten: bool = False,
        *,
        padding: str = "zero",
        axis: int = -1,
    ) -> None:
        super().__init__(environment)
        whole_number(self, "num_frames", num_frames, 1, _MAX_FRAMES)
        self._reader = self._named("observation", Reader, self._specs.observations)
        structure = self._reader.structure
        self._stackers = [
            FrameStacker(num_frames, flatten, padding=padding, axis=axis) for _ in structure.leaves
        ]
        leaves = map(self._leaf_spec, self._stackers, structure.paths, structure.leaves)
        self._set_specs(observations=structure.unflatten(list(leaves)))

    def _leaf_spec(self, stacker: FrameStacker, path: Path, leaf: Array) -> Array:
        try:
            return stacker.update_spec(leaf)
        except SpecError as error:
            raise SpecError(error.problem, error.fix, path).within(self, "observation") from None

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        for stacker in self._stackers:
            stacker.reset()
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        step_type, reward, discount, observation = timestep
        reader = self._reader
        try:
            if reader.structure.is_leaf:
                stacked = self._stackers[0].step(reader.read(observation, ()))
            else:
                stacks = map(FrameStacker.step, self._stackers, reader.leaves(observation))
                stacked = reader.structure.unflatten(list(stacks))
        except SpecError as error:
            error.within(self, "observation")
            raise
        return _new_tuple(TimeStep, (step_type, reward, discount, stacked))
