"""What the axes of an image mean.

A layer that moves or adds axes marks its spec with them. `image_axes` answers from that mark,
and holds the only rule for a leaf that has none.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from dm_env.specs import Array, BoundedArray

from envkit.errors import SpecError
from envkit.specs.bounds import is_numeric
from envkit.specs.structure import Path, Shape

# "colour" is RGB, "frame" is time with the newest last, and "channel" is planes of unknown meaning.
# "trail" is planes of older frames, followed by the newest frame's RGB.
ROLES = ("height", "width", "colour", "frame", "channel", "trail")
# The attribute in which a Box carries the mark, for a stack that goes out and comes back.
AXES_OF_SPACE = "envkit_axes"
Part = tuple[str, int]

_MOST_CHANNELS = 48
_FEW_CHANNELS = 4


class ImageAxes(NamedTuple):
    """The role and size of each axis's parts. A flattened axis has several, slowest first."""

    groups: tuple[tuple[Part, ...], ...]

    @classmethod
    def of(cls, *parts: Part) -> ImageAxes:
        """One axis for each part."""
        return cls(tuple((part,) for part in parts))

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(size for _, size in group) for group in self.groups)

    @property
    def roles(self) -> list[str]:
        return [role for group in self.groups for role, _ in group]

    @property
    def sizes(self) -> Shape:
        """The shape with an axis for each part."""
        return tuple(size for group in self.groups for _, size in group)

    @property
    def sides(self) -> tuple[int, int]:
        """The height and the width."""
        return self.sizes[self.roles.index("height")], self.sizes[self.roles.index("width")]

    @property
    def has_sides_first(self) -> bool:
        """Whether the first two axes are the height and the width, and nothing else."""
        return self.roles[:2] == ["height", "width"] and self.shape[:2] == self.sides

    def resized(self, height: int, width: int) -> ImageAxes:
        sides = {"height": height, "width": width}
        return ImageAxes(
            tuple(tuple((r, sides.get(r, size)) for r, size in group) for group in self.groups)
        )

    def stacked(self, count: int, last: bool, flatten: bool) -> ImageAxes:
        """With `count` frames on a new last or first axis, or merged into the one that is there."""
        groups, frames = list(self.groups), (("frame", count),)
        if last:
            groups.append((groups.pop() if flatten else ()) + frames)
        else:
            groups.insert(0, frames + (groups.pop(0) if flatten else ()))
        return ImageAxes(tuple(groups))

    def greyed(self, keep_channel: bool) -> ImageAxes:
        instead: tuple[Part, ...] = (("channel", 1),) if keep_channel else ()
        groups = (
            tuple(new for part in group for new in (instead if part[0] == "colour" else (part,)))
            for group in self.groups
            # A flattened stack of one frame is a plain image, and loses its axis like one.
            if keep_channel or set(group) != {("colour", 3), ("frame", 1)}
        )
        return ImageAxes(tuple(filter(None, groups)))


class _Marked:
    # None in one that was made as `type(spec)(...)`.
    axes: ImageAxes | None = None

    def unmarked(self) -> Array:
        raise NotImplementedError

    def replace(self, **kwargs: Any) -> Array:
        """As dm_env's. A new shape drops the mark."""
        leaf = self.unmarked().replace(**kwargs)
        return with_axes(leaf, self.axes) if self.axes and leaf.shape == self.axes.shape else leaf

    def __reduce__(self) -> Any:
        leaf = self.unmarked()
        return (with_axes, (leaf, self.axes)) if self.axes else leaf.__reduce__()


class _Image(_Marked, Array):
    def unmarked(self) -> Array:
        return Array(self.shape, self.dtype, self.name)


class _BoundedImage(_Marked, BoundedArray):
    def unmarked(self) -> Array:
        return BoundedArray(self.shape, self.dtype, self.minimum, self.maximum, self.name)


def with_axes(leaf: Array, axes: ImageAxes) -> Array:
    """`leaf`, marked. Channels that are last need no mark, unless they would be misread."""
    if axes.has_sides_first and len(axes.groups) <= 3 and axes == _by_shape(leaf.shape):
        return leaf.unmarked() if isinstance(leaf, _Marked) else leaf
    marked: _Marked
    if isinstance(leaf, BoundedArray):
        marked = _BoundedImage(leaf.shape, leaf.dtype, leaf.minimum, leaf.maximum, leaf.name)
    else:
        marked = _Image(leaf.shape, leaf.dtype, leaf.name)
    marked.axes = axes
    return marked


def mark_of(leaf: Array) -> ImageAxes | None:
    return leaf.axes if isinstance(leaf, _Marked) else None


def keeping_axes(old: Array, new: Array) -> Array:
    """`new`, with the mark of `old` if it is the same image with other values."""
    axes = mark_of(old)
    is_plain = type(new) in (Array, BoundedArray, _Image, _BoundedImage) and not mark_of(new)
    if axes is None or new.shape != old.shape or not is_plain:
        return new
    return with_axes(new, axes)


def image_axes(leaf: Array) -> ImageAxes | None:
    """The leaf's mark, or else what its shape says. None if it is no image, or may be two."""
    return (mark_of(leaf) or _by_shape(leaf.shape)) if is_numeric(leaf) else None


def channels_last(shape: Shape) -> ImageAxes:
    """The axes of a shape of three, which is known to end in its channels."""
    height, width, count = shape
    return ImageAxes.of(("height", height), ("width", width), _planes(count))


def _planes(count: int) -> Part:
    return ("colour" if count == 3 else "channel"), count


def _by_shape(shape: Shape) -> ImageAxes | None:
    """The docstring of `transforms.Resize` states this rule."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        return None
    if len(shape) == 2:
        return ImageAxes.of(("height", shape[0]), ("width", shape[1]))
    if len(shape) == 4:
        last = shape[2] in (1, 3) and shape[0] > shape[3]
        frame = _by_shape(shape[:3] if last else shape[1:])
        return frame and frame.stacked(shape[3 if last else 0], last, flatten=False)
    count, short, long = shape[0], min(shape[1:]), max(shape[1:])
    could_be_channels = count < short and count <= max(
        _FEW_CHANNELS, min(short / 2, _MOST_CHANNELS)
    )
    if shape[2] <= _FEW_CHANNELS or not could_be_channels:
        return channels_last(shape)
    is_clear = count in (1, 3) or short >= (2 if short == long else 4) * count
    if is_clear and long <= 4 * short:
        return ImageAxes.of(_planes(count), ("height", shape[1]), ("width", shape[2]))
    return None


def require_axes(path: Path, leaf: Array, if_unclear: str | None = None) -> ImageAxes:
    """`image_axes`, or an error that says why there are none.

    `if_unclear` is the fix for channels that may be first or last, where no wrapper can help.
    """
    axes = image_axes(leaf)
    if axes is not None:
        return axes
    if is_numeric(leaf) and len(leaf.shape) == 3 and all(leaf.shape):
        raise SpecError(
            f"an image of shape {leaf.shape} may have its channels first or last",
            if_unclear
            or "If they are last, put ChannelsFirstWrapper on it, which marks them. If they are "
            "first, move them last with MapObservationWrapper.",
            path,
        )
    raise SpecError(
        "expected an image of shape (height, width) or (height, width, channels), "
        f"got {leaf.dtype} of shape {leaf.shape}",
        "Choose another leaf, or add an image with PixelObservationWrapper.",
        path,
    )
