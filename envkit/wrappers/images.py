"""Stateless wrappers that change images. Each has the arguments of its transform."""

from __future__ import annotations

import dm_env

from envkit import transforms
from envkit._arguments import reads_switches
from envkit._types import DType, ImageSize, Keys, ResizeMethod
from envkit.core.layer import TransformWrapper


class ResizeWrapper(TransformWrapper):
    """Resizes images to `size`: (height, width), or one number for both.

    `method` is OpenCV's `"area"`, `"bilinear"` or `"nearest"`, or `"pillow"` for Pillow's bilinear.
    `keys` chooses the leaves, as for `transforms.Resize`.

    Needs the `images` extra.

    Specs: height and width change.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> ResizeWrapper(screen, (32, 48)).reset().observation.shape
    (32, 48, 3)
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        size: ImageSize = (84, 84),
        method: ResizeMethod = "area",
        keys: Keys = None,
    ) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.Resize(spec, size, method, keys)
        )


class DownsampleWrapper(TransformWrapper):
    """Shrinks images by area, dividing each side by `ratio` and rounding down.

    `keys` chooses the leaves, as for `transforms.Resize`.

    Needs the `images` extra.

    Specs: height and width shrink.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> DownsampleWrapper(screen, 2).reset().observation.shape
    (30, 40, 3)
    """

    def __init__(self, environment: dm_env.Environment, ratio: float, keys: Keys = None) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.Downsample(spec, ratio, keys)
        )


class GrayscaleWrapper(TransformWrapper):
    """Turns RGB images grey: (height, width), or with `keep_channel`, (height, width, 1).

    `keys` chooses the leaves, as for `transforms.Resize`.

    Needs the `images` extra.

    Specs: the channel axis goes, or has size 1.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> GrayscaleWrapper(screen).reset().observation.shape
    (60, 80)
    """

    @reads_switches
    def __init__(
        self, environment: dm_env.Environment, keep_channel: bool = False, keys: Keys = None
    ) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.Grayscale(spec, keep_channel, keys)
        )


class ChannelsFirstWrapper(TransformWrapper):
    """Makes images (channels, height, width), as PyTorch expects.

    An image whose shape does not tell is taken to have its channels last. `keys` chooses the
    leaves, as for `transforms.Resize`.

    Specs: the channel axis moves to the front.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> ChannelsFirstWrapper(screen).reset().observation.shape
    (3, 60, 80)
    """

    def __init__(self, environment: dm_env.Environment, keys: Keys = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.ChannelsFirst(spec, keys))


class ImageToFloatWrapper(TransformWrapper):
    """Divides uint8 images by 255, into floats in [0, 1].

    The result has `dtype`. `keys` chooses the leaves.

    Specs: uint8 images become floats from 0 to 1.

    >>> from envkit.testing import fakes
    >>> screen = fakes.DiscreteEnvironment(2, 256, obs_dtype="uint8", obs_shape=(60, 80, 3))
    >>> spec = ImageToFloatWrapper(screen).observation_spec()
    >>> spec.dtype, float(spec.maximum)
    (dtype('float32'), 1.0)
    """

    def __init__(
        self, environment: dm_env.Environment, dtype: DType = "float32", keys: Keys = None
    ) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.ImageToFloat(spec, dtype, keys)
        )
