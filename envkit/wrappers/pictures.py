"""Turns frames and observations of any common layout into pictures to look at."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit.errors import SpecError
from envkit.specs.bounds import bounded_elements, bounds, is_numeric
from envkit.specs.structure import Constant, Shape, Structure, path_name
from envkit.transforms.selection import chosen_paths

_MIN_SIDE = 256
_MAX_CHANNELS = 48


def is_picture(shape: Shape) -> bool:
    return 2 <= len(shape) <= 4 and 0 not in shape


def _newest(frame: Any) -> Any:
    """The newest grey or RGB frame of a stack, whichever axis holds the frames."""
    if frame.ndim == 4:
        is_last = frame.shape[2] in (1, 3) and frame.shape[0] > frame.shape[3]
        frame = frame[..., -1] if is_last else frame[-1]
    if frame.ndim == 2 or frame.shape[2] == 3:
        return frame
    channels = frame.shape[0]
    if channels <= _MAX_CHANNELS and channels < min(frame.shape[1:]):
        return np.moveaxis(frame[-3:], 0, -1) if channels % 3 == 0 else frame[-1]
    channels = frame.shape[2]
    if channels % 3 == 0:
        # A flattened stack has all the frames of one colour together.
        return frame[..., channels // 3 - 1 :: channels // 3]
    is_opaque = channels == 4 and (frame[..., 3] == (255 if frame.dtype.kind in "iu" else 1)).all()
    return frame[..., :3] if is_opaque else frame[..., -1]


def to_rgb(frame: Any) -> Any:
    """A picture as (H, W, 3) uint8. Floats and bools run from 0 to 1."""
    frame = np.asarray(frame)
    if not is_picture(frame.shape) or frame.dtype.kind not in "biuf":
        raise ValueError(
            f"Expected a picture of shape (H, W) or (H, W, C), got {frame.dtype} {frame.shape}. "
            "For rendered frames, make the source with render_mode='rgb_array'."
        )
    frame = _newest(frame)
    if frame.dtype != np.uint8:
        scale = 255.0 if frame.dtype.kind in "bf" else 1.0
        frame = np.clip(np.rint(np.nan_to_num(frame) * scale), 0, 255).astype(np.uint8)
    return frame if frame.ndim == 3 else frame[..., None].repeat(3, axis=2)


class ObservationPicture(Constant):
    """Shows the leaf under `key`, or else the largest picture, black to white over its bounds.

    A small picture is enlarged by a whole factor.
    """

    def __init__(self, spec: Any, key: Any = None) -> None:
        chosen = chosen_paths(spec, None if key is None else [key])
        items = dict(enumerate(Structure(spec).items()))
        items = {index: item for index, item in items.items() if item[0] in chosen}
        sizes = {
            index: np.prod(sorted(leaf.shape)[-2:])
            for index, (_, leaf) in items.items()
            if is_picture(leaf.shape) and is_numeric(leaf)
        }
        if not sizes:
            found = (f"{path_name(path)} {leaf.shape}".strip() for path, leaf in items.values())
            raise SpecError(
                f"expected a picture of shape (H, W) or (H, W, C), got {', '.join(found)}",
                "Name a picture's key, or use an environment that renders.",
            )
        self.index = max(sizes, key=sizes.__getitem__)
        leaf, self._range = items[self.index][1], None
        if isinstance(leaf, BoundedArray) and bounded_elements(leaf).all():
            low, high = bounds(leaf, np.float64)
            if high.max() > low.min():
                self._range = low.min(), high.max() - low.min()

    def __call__(self, frame: Any) -> Any:
        """The picture of one value of the leaf."""
        picture = to_rgb(
            frame if self._range is None else (frame - self._range[0]) / self._range[1]
        )
        zoom = max(_MIN_SIDE // max(picture.shape[:2]), 1)
        return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
