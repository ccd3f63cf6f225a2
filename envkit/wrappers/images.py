"""Stateless wrappers that change images. Each has the arguments of its transform."""

from __future__ import annotations

import dm_env

from envkit import transforms
from envkit._types import DType, ImageSize, Keys, ResizeMethod
from envkit.core.layer import TransformWrapper


class ResizeWrapper(TransformWrapper):
    """Resizes images to (height, width) by `"area"`, `"bilinear"`, `"nearest"` or `"pillow"`."""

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
    """Shrinks images by area, to `side // ratio` on each side."""

    def __init__(self, environment: dm_env.Environment, ratio: float, keys: Keys = None) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.Downsample(spec, ratio, keys)
        )


class GrayscaleWrapper(TransformWrapper):
    """Turns RGB images grey: (height, width), or with `keep_channel`, (height, width, 1)."""

    def __init__(
        self, environment: dm_env.Environment, keep_channel: bool = False, keys: Keys = None
    ) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.Grayscale(spec, keep_channel, keys)
        )


class ChannelsFirstWrapper(TransformWrapper):
    """Makes images (channels, height, width), as PyTorch expects."""

    def __init__(self, environment: dm_env.Environment, keys: Keys = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.ChannelsFirst(spec, keys))


class ImageToFloatWrapper(TransformWrapper):
    """Divides uint8 images by 255, into floats in [0, 1]."""

    def __init__(
        self, environment: dm_env.Environment, dtype: DType = "float32", keys: Keys = None
    ) -> None:
        super().__init__(
            environment, observation=lambda spec: transforms.ImageToFloat(spec, dtype, keys)
        )
