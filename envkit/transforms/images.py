"""Transforms of images, which are leaves of shape (height, width) or (height, width, channels)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import one_of, real_number, whole_number
from envkit._extras import require
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_float, is_numeric, rebuilt
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.base import LeafPlan, Leafwise
from envkit.transforms.selection import chosen_paths

_MAX_SIDE = 8192
_OPENCV_METHODS = {"area": "INTER_AREA", "bilinear": "INTER_LINEAR", "nearest": "INTER_NEAREST"}
_RESIZABLE = ("uint8", "uint16", "int16", "float32", "float64")


def image_size(owner: object, name: str, size: Any) -> tuple[int, int]:
    """Reads (height, width), or one number for both."""
    sides = list(size) if isinstance(size, (Sequence, np.ndarray)) else [size, size]
    if isinstance(size, str) or len(sides) != 2:
        label = owner if isinstance(owner, str) else type(owner).__name__
        raise ValueError(f"{label}: {name} must be (height, width) or one number, got {size!r}.")
    height, width = (whole_number(owner, name, side, 1, _MAX_SIDE) for side in sides)
    return height, width


def looks_like_image(leaf: Array) -> bool:
    """Whether the leaf is uint8 with two or three axes, or such a leaf scaled to [0, 1]."""
    if len(leaf.shape) not in (2, 3) or not all(leaf.shape):
        return False
    if is_float(leaf) and isinstance(leaf, BoundedArray):
        return bool(np.all(leaf.minimum == 0) and np.all(leaf.maximum == 1))
    return bool(leaf.dtype == np.uint8)


def image_paths(spec: Any, keys: Iterable[Any] | None) -> set[Path]:
    """The leaves under `keys`, or else a lone leaf, or else all that look like images."""
    structure = Structure(spec)
    if keys is None and not structure.is_leaf:
        found = {path for path, leaf in structure.items() if looks_like_image(leaf)}
        if not found:
            raise SpecError(
                "no leaf is a uint8 image",
                "Name the images with keys, or add one with PixelObservationWrapper.",
            )
        return found
    chosen = chosen_paths(spec, keys)
    for path, leaf in structure.items():
        is_image = is_numeric(leaf) and len(leaf.shape) in (2, 3) and all(leaf.shape)
        if path in chosen and not is_image:
            raise SpecError(
                "expected an image of shape (height, width) or (height, width, channels), "
                f"got {leaf.dtype} of shape {leaf.shape}",
                "Choose another leaf, or add an image with PixelObservationWrapper.",
                path,
            )
    return chosen


class _Images(Leafwise):
    def __init__(
        self, spec: Any, keys: Iterable[Any] | None, plan: Callable[[Path, Any], LeafPlan]
    ) -> None:
        chosen = image_paths(spec, keys)
        super().__init__(spec, lambda path, leaf: plan(path, leaf) if path in chosen else None)


class _Blend:
    """Makes each pixel a weighted mean of others, one image at a time."""

    def __init__(self, path: Path, leaf: Array, shape: Shape, dtypes: Sequence[str]) -> None:
        if leaf.dtype.name not in dtypes:
            raise SpecError(
                f"expected one of {', '.join(dtypes)}, got {leaf.dtype}",
                "Cast it first with CastWrapper.",
                path,
            )
        low, high = bounds(leaf)
        self.spec = rebuilt(leaf, shape, leaf.dtype, low.min(), high.max())
        self._read = LeafReader(leaf, path).read
        self._is_float = is_float(leaf)

    def __call__(self, value: Any, lead: Shape) -> Any:
        value = self._read(value, lead)
        if lead:
            images = value.reshape(math.prod(lead), *value.shape[len(lead) :])
            results = np.array([self(image, ()) for image in images], self.spec.dtype)
            return results.reshape(lead + self.spec.shape)
        result = self.blend(np.ascontiguousarray(value)).reshape(self.spec.shape)
        if self._is_float:
            # Weights that round to over 1 must not take a mean past what it is a mean of.
            result = np.clip(result, np.fmin.reduce(value, None), np.fmax.reduce(value, None))
        return result

    def blend(self, image: Any) -> Any:
        raise NotImplementedError


class _Resize(_Blend):
    def __init__(self, path: Path, leaf: Array, size: tuple[int, int], method: str) -> None:
        dtypes = ("uint8",) if method == "pillow" else _RESIZABLE
        super().__init__(path, leaf, size + leaf.shape[2:], dtypes)
        require("PIL.Image" if method == "pillow" else "cv2", "images")
        self._size, self._method = size[::-1], method

    def blend(self, image: Any) -> Any:
        # Both libraries refuse many channels, and Pillow takes a fourth for transparency.
        if image.ndim == 3 and image.shape[2] != 3:
            planes = np.ascontiguousarray(np.moveaxis(image, 2, 0))
            return np.stack([self.blend(plane) for plane in planes], 2)
        if self._method == "pillow":
            from PIL import Image

            return np.array(Image.fromarray(image).resize(self._size, Image.Resampling.BILINEAR))
        import cv2

        return cv2.resize(
            image, self._size, interpolation=getattr(cv2, _OPENCV_METHODS[self._method])
        )


class Resize(_Images):
    """Resizes images to `size`: (height, width), or one number for both.

    `method` is OpenCV's `"area"`, `"bilinear"` or `"nearest"`, or `"pillow"` for Pillow's
    bilinear, which also smooths when it shrinks. `keys` chooses the leaves; by default, every
    uint8 leaf with two or three axes, and every such float leaf bounded by [0, 1].
    """

    def __init__(
        self,
        spec: Any,
        size: int | Sequence[int],
        method: str = "area",
        keys: Iterable[Any] | None = None,
    ) -> None:
        sides = image_size(self, "size", size)
        one_of(self, "method", method, [*_OPENCV_METHODS, "pillow"])

        def plan(path: Path, leaf: Array) -> LeafPlan:
            resize = _Resize(path, leaf, sides, method)
            return LeafPlan(resize.spec, resize)

        super().__init__(spec, keys, plan)


class Downsample(_Images):
    """Shrinks images by area, to `side // ratio` on each side. `keys` is as for `Resize`."""

    def __init__(self, spec: Any, ratio: float, keys: Iterable[Any] | None = None) -> None:
        real_number(self, "ratio", ratio, 1)

        def plan(path: Path, leaf: Array) -> LeafPlan:
            height, width = (int(side // ratio) for side in leaf.shape[:2])
            if not height or not width:
                problem = f"a ratio of {ratio} leaves nothing of shape {leaf.shape}"
                raise SpecError(problem, "Give a smaller ratio.", path)
            resize = _Resize(path, leaf, (height, width), "area")
            return LeafPlan(resize.spec, resize)

        super().__init__(spec, keys, plan)


def require_rgb(path: Path, leaf: Array) -> None:
    if leaf.shape[2:] != (3,):
        raise SpecError(
            f"expected RGB of shape (height, width, 3), got shape {leaf.shape}",
            "Give colour frames, before any stacking, with channels last.",
            path,
        )


class _Grey(_Blend):
    def blend(self, image: Any) -> Any:
        if image.dtype == np.float64:  # OpenCV has no such conversion.
            return image @ np.array([0.299, 0.587, 0.114])
        import cv2

        return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


class Grayscale(_Images):
    """Turns RGB grey as OpenCV does, with the weights .299, .587 and .114.

    The shape becomes (height, width), or with `keep_channel`, (height, width, 1). `keys` is as
    for `Resize`.
    """

    def __init__(
        self, spec: Any, keep_channel: bool = False, keys: Iterable[Any] | None = None
    ) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            require_rgb(path, leaf)
            shape = leaf.shape[:2] + (1,) * bool(keep_channel)
            grey = _Grey(path, leaf, shape, ("uint8", "uint16", "float32", "float64"))
            require("cv2", "images")
            return LeafPlan(grey.spec, grey)

        super().__init__(spec, keys, plan)


class _MoveChannels:
    def __init__(self, path: Path, leaf: Array) -> None:
        self._shape = leaf.shape
        self._last = (*leaf.shape, 1)[:3]
        low, high = (np.moveaxis(bound.reshape(self._last), -1, 0) for bound in bounds(leaf))
        self.spec = rebuilt(leaf, low.shape, leaf.dtype, low, high)
        self._source, self._target = LeafReader(leaf, path), LeafReader(self.spec, path)

    def apply(self, value: Any, lead: Shape) -> Any:
        value = self._source.read(value, lead).reshape(lead + self._last)
        return np.ascontiguousarray(np.moveaxis(value, -1, -3))

    def invert(self, value: Any, lead: Shape) -> Any:
        value = np.moveaxis(self._target.read(value, lead), -3, -1)
        return np.ascontiguousarray(value).reshape(lead + self._shape)


class ChannelsFirst(_Images):
    """Makes images (channels, height, width). A grey one gets one channel.

    >>> ChannelsFirst(Array((4, 5, 3), np.uint8)).spec.shape
    (3, 4, 5)
    """

    def __init__(self, spec: Any, keys: Iterable[Any] | None = None) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            move = _MoveChannels(path, leaf)
            return LeafPlan(move.spec, move.apply, move.invert)

        super().__init__(spec, keys, plan)


class _Fraction:
    def __init__(self, path: Path, leaf: Array, dtype: np.dtype[Any]) -> None:
        if leaf.dtype != np.uint8:
            problem = f"expected uint8, got {leaf.dtype}"
            raise SpecError(problem, "Use ScaleObservationWrapper for other dtypes.", path)
        self._full = dtype.type(255)
        self._source = LeafReader(leaf, path)
        low, high = (self.apply(bound, ()) for bound in bounds(leaf))
        self.spec = bounded(leaf.shape, dtype, low, high, leaf.name)
        self._target = LeafReader(self.spec, path)

    def apply(self, value: Any, lead: Shape) -> Any:
        return np.divide(self._source.read(value, lead), self._full, dtype=self._full.dtype)

    def invert(self, value: Any, lead: Shape) -> Any:
        return self._source.read(np.rint(self._target.read(value, lead) * self._full), lead)


class ImageToFloat(Leafwise):
    """Divides uint8 leaves of two or more axes, stacks included, by 255.

    >>> ImageToFloat(Array((1, 2), np.uint8))([[0, 255]]).tolist()
    [[0.0, 1.0]]
    """

    def __init__(
        self, spec: Any, dtype: Any = "float32", keys: Iterable[Any] | None = None
    ) -> None:
        one_of(self, "dtype", np.dtype(dtype).name, ("float16", "float32", "float64"))
        chosen = chosen_paths(spec, keys)
        if keys is None:
            items = Structure(spec).items()
            chosen = {path for path, leaf in items if leaf.dtype == np.uint8 and leaf.shape[1:]}
            if not chosen:
                raise SpecError("no leaf is a uint8 image", "Use ScaleObservationWrapper.")

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            if path not in chosen:
                return None
            fraction = _Fraction(path, leaf, np.dtype(dtype))
            return LeafPlan(fraction.spec, fraction.apply, fraction.invert)

        super().__init__(spec, plan)
