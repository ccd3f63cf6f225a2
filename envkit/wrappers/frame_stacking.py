"""Stacks the last few observations."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._types import LeafValue, Padding, StackAxis, TimeStep
from envkit.core.acme import AcmeSubclassing, SpecAttribute, overrides
from envkit.core.stateful import StageWrapper
from envkit.errors import SpecError, blaming
from envkit.specs.comparison import diff
from envkit.specs.structure import Structure, leaves_with_paths, map_leaves
from envkit.transforms.frames import FrameBuffer, Frames, FrameStack
from envkit.transforms.stages import Stage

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


class _Stackers(Stage):
    """Runs the tree of stackers of a subclass that was written for Acme. The tree is its state."""

    obstacle = "it has stackers of its own"

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        if timestep.first():
            _reset_all(state)
        stacks = _each(lambda stacker, frame: stacker.step(frame), state, timestep.observation)
        return state, timestep._replace(observation=stacks)


def _reset_all(stackers: Any) -> None:
    for _, stacker in leaves_with_paths(stackers):
        stacker.reset()


def _each(function: Callable[[Any, Any], Any], stackers: Any, tree: Any) -> Any:
    """`function(stacker, part)` for each stacker, and the part of `tree` in its place."""
    structure = Structure(map_leaves(lambda *_: Array((), float), stackers))
    return structure.unflatten(
        [*map(function, structure.flatten(stackers), structure.flatten(tree))]
    )


class FrameStackingWrapper(AcmeSubclassing, StageWrapper):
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
    _acme_hook = "_process_timestep"
    _observation_spec = SpecAttribute()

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
        self._stacker_arguments: dict[str, Any] = {
            "num_frames": num_frames,
            "flatten": flatten,
            "padding": padding,
            "axis": axis,
        }
        if overrides(type(self), "reset", "step", "_process_timestep"):
            self._run_stackers()

    # The rest is for subclasses that were written for Acme.

    @functools.cached_property
    def _stackers(self) -> Any:
        spec = self._stage.source_spec.observations
        return map_leaves(lambda *_: FrameStacker(**self._stacker_arguments), spec)

    def _process_timestep(self, timestep: TimeStep) -> TimeStep:
        return StageWrapper._on_step(self, timestep)

    def _call_acme_hook(self, timestep: TimeStep) -> TimeStep:
        if timestep.first():  # The override may step them itself.
            _reset_all(self._stackers)
        return self._process_timestep(timestep)

    def _without_init(self) -> None:
        if "_stackers" not in vars(self):
            super()._without_init()
        StageWrapper.__init__(self, self._environment)

    def _after_init(self) -> None:
        if "_stackers" in vars(self):
            self._run_stackers()

    def _run_stackers(self) -> None:
        source, stackers = self._source_specs(), self._stackers
        observations = vars(self).get("_observation_spec")
        if observations is None and "_stage" in vars(self) and diff(self._specs, self._stage.spec):
            observations = self._specs.observations  # From `_set_specs`.
        if observations is None:
            with blaming(self, "observation"):
                observations = _each(
                    lambda x, leaf: x.update_spec(leaf), stackers, source.observations
                )
        self._stage = _Stackers(
            type(self).__name__, source, source._replace(observations=observations)
        )
        self._stage_readers = None, None, None, None
        self._stage_state, self._specs = stackers, self._specs._replace(observations=observations)
