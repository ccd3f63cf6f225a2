"""Wrappers that combine an image with those before it."""

from __future__ import annotations

import dm_env

from envkit._arguments import whole_number
from envkit._types import Keys
from envkit.core.layer import Layer
from envkit.transforms.windows import MaxPool, PartialStack

_MAX_FRAMES = 1000


class MaxPoolWrapper(Layer):
    """Makes each image the element-wise maximum of the episode's last `num_frames`.

    Beneath `ActionRepeatWrapper`, it pools the last of the skipped frames, which undoes a
    console's flicker. `keys` is as for `transforms.Resize`.

    Specs: unchanged.

    >>> import numpy as np
    >>> from dm_env import restart, termination
    >>> from envkit.testing import fakes
    >>> bright, dark = np.full((8, 8), 9, np.uint8), np.zeros((8, 8), np.uint8)
    >>> env = MaxPoolWrapper(fakes.ScriptedEnvironment([restart(bright), termination(0, dark)]))
    >>> [int(env.step(0).observation.max()) for _ in range(2)]
    [9, 9]
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        num_frames: int = 2,
        keys: Keys = None,
    ) -> None:
        super().__init__(environment)
        count = whole_number(self, "num_frames", num_frames, 1, _MAX_FRAMES)
        self._use(MaxPool, count, keys)


class PartialFrameStackingWrapper(Layer):
    """Keeps the newest image whole, after one `channel` of each of the `num_frames - 1` before.

    An image of C channels gets C + num_frames - 1, oldest first, with zeros before the
    episode's start. The channels must be last. `keys` is as for `transforms.Resize`.

    Specs: an image gains `num_frames - 1` channels.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> PartialFrameStackingWrapper(screen, 4).reset().observation.shape
    (60, 80, 6)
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
        self._use(PartialStack, count, index, keys)
