"""Transforms of images and stacks of them, whichever axes hold their frames and channels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import one_of, reads_switches, real_number, whole_number
from envkit._extras import require
from envkit._types import DType, ImageSize, Keys, LeafValue, ResizeMethod, SpecTree
from envkit.errors import SpecError, name_of_owner
from envkit.specs.bounds import bounded, bounds, is_float, is_numeric, rebuilt
from envkit.specs.dtypes import as_dtype
from envkit.specs.images import (
    ImageAxes,
    channels_last,
    image_axes,
    mark_of,
    require_axes,
    with_axes,
)
from envkit.specs.keys import chosen_paths
from envkit.specs.namespaces import NUMPY, Namespace, namespace
from envkit.specs.reading import caster
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.leafwise import LeafPlan, Leafwise
from envkit.transforms.resampling import Taps, resizing_taps

_LUMA = np.array([0.299, 0.587, 0.114])
_MAX_SIDE = 8192
_OPENCV_METHODS = {"area": "INTER_AREA", "bilinear": "INTER_LINEAR", "nearest": "INTER_NEAREST"}
_RESIZABLE = ("uint8", "uint16", "int16", "float32", "float64")


def image_size(owner: object, name: str, size: Any) -> tuple[int, int]:
    """Reads (height, width), or one number for both."""
    sides = list(size) if isinstance(size, (Sequence, np.ndarray)) else [size, size]
    if isinstance(size, str) or len(sides) != 2:
        label = name_of_owner(owner)
        raise ValueError(f"{label}: {name} must be (height, width) or one number, got {size!r}.")
    height, width = (whole_number(owner, name, side, 1, _MAX_SIDE) for side in sides)
    return height, width


def _has_image_shape(leaf: Array) -> bool:
    return mark_of(leaf) is not None or (len(leaf.shape) in (2, 3) and all(leaf.shape))


def looks_like_image(leaf: Array) -> bool:
    """Whether the leaf has an image's shape, and is uint8 or such a leaf scaled to [0, 1]."""
    if not _has_image_shape(leaf):
        return False
    if is_float(leaf) and isinstance(leaf, BoundedArray):
        return bool(np.all(leaf.minimum == 0) and np.all(leaf.maximum == 1))
    return bool(leaf.dtype == np.uint8)


def image_paths(spec: SpecTree, keys: Keys) -> set[Path]:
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
        if path in chosen and not (is_numeric(leaf) and _has_image_shape(leaf)):
            require_axes(path, leaf)
    return chosen


class _Images(Leafwise):
    def __init__(self, spec: SpecTree, keys: Keys, plan: Callable[[Path, Any], LeafPlan]) -> None:
        chosen = image_paths(spec, keys)
        super().__init__(spec, lambda path, leaf: plan(path, leaf) if path in chosen else None)


class _Blend:
    """Makes each pixel a weighted mean of others.

    NumPy's images go to `blend` one at a time, with their parts in the order that `rank` gives
    their roles. Other libraries' are mixed where they are, by the `taps` of each role that changes.
    """

    rank: ClassVar[dict[str, int]]

    def __init__(
        self, path: Path, leaf: Array, axes: ImageAxes, dtypes: Sequence[str], taps: dict[str, Taps]
    ) -> None:
        if leaf.dtype.name not in dtypes:
            raise SpecError(
                f"expected one of {', '.join(dtypes)}, got {leaf.dtype}",
                "Cast it first with CastWrapper.",
                path,
            )
        low, high = bounds(leaf)
        self._spec = with_axes(rebuilt(leaf, axes.shape, leaf.dtype, low.min(), high.max()), axes)
        self._is_float = is_float(leaf)
        source = require_axes(path, leaf)
        self._sizes, self._order = source.sizes, self._ordered(source)
        order = self._ordered(axes)
        self._blended, self._back = [axes.sizes[i] for i in order], np.argsort(order).tolist()
        self._float = np.promote_types(leaf.dtype, np.float32)
        self._taps = {source.roles.index(role): taps[role].astype(self._float) for role in taps}
        self.plan = LeafPlan(self._spec, self.apply)

    def _ordered(self, axes: ImageAxes) -> list[int]:
        return sorted(range(len(axes.roles)), key=lambda i: self.rank.get(axes.roles[i], 0))

    def apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        if (xp := namespace(value)) is not NUMPY:
            return self._mixed(xp, value, lead)
        if lead:
            images = value.reshape(math.prod(lead), *value.shape[len(lead) :])
            results = np.array([self.apply(image, ()) for image in images], self._spec.dtype)
            return results.reshape(lead + self._spec.shape)
        result = self.blend(np.ascontiguousarray(value.reshape(self._sizes).transpose(self._order)))
        result = np.ascontiguousarray(result.reshape(self._blended).transpose(self._back))
        if self._is_float:
            # Weights that round to over 1 must not take a mean past what it is a mean of.
            result = np.clip(result, np.fmin.reduce(value, None), np.fmax.reduce(value, None))
        return result.reshape(self._spec.shape)

    def blend(self, image: LeafValue) -> LeafValue:
        raise NotImplementedError

    def _mixed(self, xp: Namespace, value: LeafValue, lead: Shape) -> LeafValue:
        result = images = xp.astype(value, self._float).reshape((*lead, *self._sizes))
        for axis, taps in self._taps.items():
            result = taps.mean(xp, result, len(lead) + axis)
        if not self._is_float:
            result = xp.floor(result + 0.5)  # Halves go up, as they mostly do in both libraries.
        # The clip of `apply`. With `where`, a pixel at either end keeps its whole gradient.
        axes = tuple(range(len(lead), images.ndim))
        low, high = (end(images, axis=axes, keepdims=True) for end in (xp.min, xp.max))
        result = xp.where(result < low, low, xp.where(result > high, high, result))
        return xp.astype(result, self._spec.dtype).reshape(lead + self._spec.shape)


class _Resize(_Blend):
    rank = {"height": -2, "width": -1}

    def __init__(
        self, path: Path, leaf: Array, size: tuple[int, int], method: ResizeMethod
    ) -> None:
        dtypes = ("uint8",) if method == "pillow" else _RESIZABLE
        axes = require_axes(path, leaf)
        rows, columns = resizing_taps(method, axes.sides, size)
        taps = {"height": rows, "width": columns}
        super().__init__(path, leaf, axes.resized(*size), dtypes, taps)
        require("PIL.Image" if method == "pillow" else "cv2", "images")
        self._size, self._method = size[::-1], method

    def blend(self, image: LeafValue) -> LeafValue:
        # Both libraries refuse many channels, and Pillow takes a fourth for transparency.
        if image.shape[2:] not in ((), (3,)):
            planes = np.ascontiguousarray(np.moveaxis(image.reshape(*image.shape[:2], -1), 2, 0))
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

    `method` is OpenCV's `"area"`, `"bilinear"` or `"nearest"`, or `"pillow"` for Pillow's bilinear,
    which also smooths when it shrinks. `keys` chooses the leaves of `spec`; by default, every uint8
    image or stack of images, and every such float leaf bounded by [0, 1].

    A wrapper that stacks frames or moves channels marks the spec with what each axis holds. An
    image with no mark is read by its shape, and by the first of these rules that fits:

    - (a, b) is height and width.
    - (a, b, c) has its channels last if c is at most 4, or if a is not smaller than both b and c.
    - It also has them last if a is too large for channels: over 48, or over both 4 and half the
      smaller of b and c.
    - It is unclear, and so refused, if one of b and c is over 4 times the other.
    - It has its channels first if a is 1 or 3, or at most a quarter of both b and c, or at most
      half where b equals c. Otherwise it is unclear.
    - (a, b, c, d) is d frames of (a, b, c) if c is 1 or 3 and a is over d, and otherwise a frames
      of (b, c, d). In a dict, such a leaf changes only if `keys` names it.
    """

    _has_inverse = False

    def __init__(
        self,
        spec: SpecTree,
        size: ImageSize,
        method: ResizeMethod = "area",
        keys: Keys = None,
    ) -> None:
        sides = image_size(self, "size", size)
        one_of(self, "method", method, [*_OPENCV_METHODS, "pillow"])

        def plan(path: Path, leaf: Array) -> LeafPlan:
            return _Resize(path, leaf, sides, method).plan

        super().__init__(spec, keys, plan)


class Downsample(_Images):
    """Shrinks images by area, dividing each side by `ratio` and rounding down.

    `keys` chooses the leaves of `spec`, as for `Resize`.
    """

    _has_inverse = False

    def __init__(self, spec: SpecTree, ratio: float, keys: Keys = None) -> None:
        real_number(self, "ratio", ratio, 1)

        def plan(path: Path, leaf: Array) -> LeafPlan:
            height, width = (int(side // ratio) for side in require_axes(path, leaf).sides)
            if not height or not width:
                problem = f"a ratio of {ratio} leaves nothing of shape {leaf.shape}"
                raise SpecError(problem, "Give a smaller ratio.", path)
            return _Resize(path, leaf, (height, width), "area").plan

        super().__init__(spec, keys, plan)


class _Grayscale(_Blend):
    rank = {"colour": 1}

    def blend(self, image: LeafValue) -> LeafValue:
        image = image.reshape(-1, *image.shape[-2:])
        if image.dtype == np.float64:  # OpenCV has no such conversion.
            return image @ _LUMA
        import cv2

        return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


class Grayscale(_Images):
    """Turns RGB grey as OpenCV does, with the weights .299, .587 and .114.

    The colour axis goes, or with `keep_channel`, has size 1. `keys` chooses the leaves of `spec`,
    as for `Resize`.
    """

    _has_inverse = False

    @reads_switches
    def __init__(self, spec: SpecTree, keep_channel: bool = False, keys: Keys = None) -> None:
        def plan(path: Path, leaf: Array) -> LeafPlan:
            axes = require_axes(path, leaf)
            if "colour" not in axes.roles:
                raise SpecError(
                    f"expected RGB, got shape {leaf.shape} with the axes {', '.join(axes.roles)}",
                    "Give colour frames, or a FrameStackingWrapper's stack of them.",
                    path,
                )
            dtypes = ("uint8", "uint16", "float32", "float64")
            taps = {"colour": Taps(np.arange(3)[None], _LUMA[None])}
            grey = _Grayscale(path, leaf, axes.greyed(keep_channel), dtypes, taps)
            require("cv2", "images")
            return grey.plan

        super().__init__(spec, keys, plan)


class _MoveChannels:
    def __init__(self, path: Path, leaf: Array) -> None:
        # Where the shape leaves it open, asking for the move says that the channels are last.
        groups = list((image_axes(leaf) or channels_last(leaf.shape)).groups)
        is_side = [any(role in ("height", "width") for role, _ in group) for group in groups]
        if all(is_side):
            groups, is_side = [*groups, (("channel", 1),)], [*is_side, False]
        self._order = sorted(range(len(groups)), key=is_side.__getitem__)
        self._shape, self._full = leaf.shape, ImageAxes(tuple(groups)).shape
        low, high = (self._apply(bound, ()) for bound in bounds(leaf))
        axes = ImageAxes(tuple(groups[index] for index in self._order))
        spec = with_axes(rebuilt(leaf, axes.shape, leaf.dtype, low, high), axes)
        self.plan = LeafPlan(spec, self._apply, self._invert)

    def _apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        return _transposed(value.reshape(lead + self._full), self._order, len(lead))

    def _invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        back = np.argsort(self._order).tolist()
        return _transposed(value, back, len(lead)).reshape(lead + self._shape)


def _transposed(value: LeafValue, order: list[int], skipped: int) -> LeafValue:
    xp = namespace(value)
    return xp.copy(xp.permute_dims(value, (*range(skipped), *(skipped + i for i in order))))


class ChannelsFirst(_Images):
    """Makes images (channels, height, width). A grey one gets one channel.

    Every axis that holds frames or channels goes before the two sides, in the order that it had.

    `keys` chooses the leaves of `spec`, as for `Resize`.

    >>> ChannelsFirst(Array((4, 5, 3), np.uint8)).spec.shape
    (3, 4, 5)
    """

    def __init__(self, spec: SpecTree, keys: Keys = None) -> None:
        super().__init__(spec, keys, lambda path, leaf: _MoveChannels(path, leaf).plan)


class _Fraction:
    def __init__(self, path: Path, leaf: Array, dtype: np.dtype[Any]) -> None:
        if leaf.dtype != np.uint8:
            problem = f"expected uint8, got {leaf.dtype}"
            raise SpecError(problem, "Use ScaleObservationWrapper for other dtypes.", path)
        self._full = dtype.type(255)
        self._cast = caster(leaf, path)
        low, high = (self._apply(bound, ()) for bound in bounds(leaf))
        spec = bounded(leaf.shape, dtype, low, high, leaf.name)
        self.plan = LeafPlan(spec, self._apply, self._invert)

    def _apply(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        return xp.astype(value, self._full.dtype) / xp.constant(self._full)

    def _invert(self, value: LeafValue, lead: Shape) -> LeafValue:
        xp = namespace(value)
        return self._cast(xp.round(value * xp.constant(self._full)), lead)


class ImageToFloat(Leafwise):
    """Divides uint8 leaves of two or more axes, stacks included, by 255.

    The result has `dtype`. `keys` chooses the leaves of `spec`.

    >>> ImageToFloat(Array((1, 2), np.uint8))([[0, 255]]).tolist()
    [[0.0, 1.0]]
    """

    def __init__(self, spec: SpecTree, dtype: DType = "float32", keys: Keys = None) -> None:
        one_of(self, "dtype", as_dtype(dtype).name, ("bfloat16", "float16", "float32", "float64"))
        chosen = chosen_paths(spec, keys)
        if keys is None:
            items = Structure(spec).items()
            chosen = {path for path, leaf in items if leaf.dtype == np.uint8 and leaf.shape[1:]}
            if not chosen:
                raise SpecError("no leaf is a uint8 image", "Use ScaleObservationWrapper.")

        def plan(path: Path, leaf: Array) -> LeafPlan | None:
            return _Fraction(path, leaf, as_dtype(dtype)).plan if path in chosen else None

        super().__init__(spec, plan)
