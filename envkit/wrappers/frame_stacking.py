"""Stacks the last few observations."""

from __future__ import annotations

import dm_env

from envkit._arguments import reads_switches
from envkit._types import Keys, Padding, StackAxis
from envkit.core.acme_frames import AcmeFrameStacking
from envkit.transforms.stacker import FrameStacker
from envkit.transforms.windows import Frames, FrameStack

# Acme has `FrameStacker` in this file. The wrapper's arithmetic is `FrameStack`.
__all__ = ["FrameStacker", "FrameStackingWrapper"]


class FrameStackingWrapper(AcmeFrameStacking, init_is_optional=True):
    """Stacks the last `num_frames` observations on a new axis of every leaf, oldest first.

    As in Acme, a subclass may use or replace `_process_timestep`, `_observation_spec` and
    `_stackers`. One that sets its own tree of `_stackers` may skip `super().__init__`.

    Specs: a new axis. Padding with zeros widens the bounds to hold 0.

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
        keys: The leaves to stack. By default, all of them.
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        num_frames: int = 4,
        flatten: bool = False,
        *,
        padding: Padding = "zero",
        axis: StackAxis = -1,
        keys: Keys = None,
    ) -> None:
        super().__init__(environment)
        self._use(FrameStack, Frames(self, num_frames, flatten, padding, axis), keys)
