"""Turns frames and observations of any common layout into pictures to look at."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounded_elements, bounds
from envkit.specs.images import ImageAxes, image_axes, mark_of, require_axes
from envkit.specs.keys import chosen_paths
from envkit.specs.structure import Constant, Structure, path_name

_MIN_SIDE = 256


def newest_frame(image: Any, axes: ImageAxes) -> Any:
    """The newest frame of a stack, as (height, width) or (height, width, 3)."""
    parts = np.reshape(image, axes.sizes)
    parts = parts[tuple(-1 if role == "frame" else slice(None) for role in axes.roles)]
    roles = [role for role in axes.roles if role != "frame"]
    height, width = roles.index("height"), roles.index("width")
    planes = np.moveaxis(parts, (height, width), (0, 1)).reshape(*axes.sides, -1)
    count = planes.shape[2]
    if "channel" not in roles or count == 1:
        return planes[..., -3:] if count > 1 else planes[..., 0]
    # Channels that no layer has marked are taken as FrameStackingWrapper would have laid them out.
    if count % 3 == 0:
        is_first = roles.index("channel") < height
        return planes[..., -3:] if is_first else planes[..., count // 3 - 1 :: count // 3]
    opaque = 255 if planes.dtype.kind in "iu" else 1
    is_rgba = count == 4 and roles[-1] == "channel" and (planes[..., 3] == opaque).all()
    return planes[..., :3] if is_rgba else planes[..., -1]


def to_rgb(frame: Any, axes: ImageAxes | None = None) -> Any:
    """A picture as (H, W, 3) uint8. Floats and bools run from 0 to 1."""
    frame = np.asarray(frame)
    axes = axes or image_axes(Array(frame.shape, frame.dtype))
    if axes is None:
        raise ValueError(
            f"Expected a picture of shape (H, W) or (H, W, C), got {frame.dtype} {frame.shape}. "
            "For rendered frames, make the source with render_mode='rgb_array'."
        )
    frame = newest_frame(frame, axes)
    if frame.dtype != np.uint8:
        scale = 255.0 if frame.dtype.kind in "bf" else 1.0
        frame = np.clip(np.rint(np.nan_to_num(frame) * scale), 0, 255).astype(np.uint8)
    return frame if frame.ndim == 3 else frame[..., None].repeat(3, axis=2)


def fitted(picture: Any, size: float | tuple[int, int]) -> Any:
    """An RGB picture at (height, width), or at a diagonal of `size`. Shrinking takes means."""
    sides = picture.shape[:2]
    if not isinstance(size, tuple):
        scale = size / math.hypot(*sides)
        size = max(round(sides[0] * scale), 1), max(round(sides[1] * scale), 1)
    for axis, (old, new) in enumerate(zip(sides, size, strict=True)):
        starts = np.arange(new) * old // new
        counts = np.maximum(np.diff(starts, append=old), 1).reshape(-1, *[1] * (2 - axis))
        picture = np.add.reduceat(picture, starts, axis, float) / counts
    return np.rint(picture).astype(np.uint8)


def screen_axes(leaf: Array) -> ImageAxes | None:
    """The axes of a leaf that can stand in for a rendering: uint8, and more than a plain grid."""
    is_screen = leaf.dtype == np.uint8 and (mark_of(leaf) is not None or len(leaf.shape) > 2)
    return image_axes(leaf) if is_screen else None


class ObservationPicture(Constant):
    """Shows the leaf under `key`, or else the largest picture, black to white over its bounds.

    A small picture is enlarged by a whole factor. `if_unclear` is as for `require_axes`.
    """

    def __init__(self, spec: SpecTree, key: Any = None, if_unclear: str | None = None) -> None:
        chosen = chosen_paths(spec, None if key is None else [key])
        items = dict(enumerate(Structure(spec).items()))
        items = {index: item for index, item in items.items() if item[0] in chosen}
        known = {i: axes for i, (_, leaf) in items.items() if (axes := image_axes(leaf))}
        sizes = {index: math.prod(axes.sides) for index, axes in known.items()}
        if not sizes and len(items) == 1 and len(next(iter(items.values()))[1].shape) == 3:
            require_axes(*next(iter(items.values())), if_unclear)
        if not sizes:
            found = (f"{path_name(path)} {leaf.shape}".strip() for path, leaf in items.values())
            raise SpecError(
                f"expected a picture of shape (H, W) or (H, W, C), got {', '.join(found)}",
                "Name a picture's key, or use an environment that renders.",
            )
        self.index = max(sizes, key=sizes.__getitem__)
        leaf, self._axes, self._range = items[self.index][1], known[self.index], None
        if isinstance(leaf, BoundedArray) and bounded_elements(leaf).all():
            low, high = bounds(leaf, np.float64)
            if high.max() > low.min():
                self._range = low.min(), high.max() - low.min()

    def __call__(self, frame: Any) -> Any:
        """The picture of one value of the leaf."""
        levels = frame if self._range is None else (frame - self._range[0]) / self._range[1]
        picture = to_rgb(levels, self._axes)
        zoom = max(_MIN_SIDE // max(picture.shape[:2]), 1)
        return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
