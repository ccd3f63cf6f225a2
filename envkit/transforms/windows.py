"""Transforms that remember the last few values: frame stacks, pooling and delays."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._arguments import one_of, whole_number
from envkit._types import Indices, Keys, LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError, blaming
from envkit.specs.bounds import bounded, bounds, rebuilt, with_zero
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.images import ImageAxes, channels_last, image_axes, with_axes
from envkit.specs.namespaces import NUMPY, Namespace, at, namespace
from envkit.specs.structure import Constant, Path, Shape, Structure
from envkit.specs.timesteps import FIRST
from envkit.transforms.images import image_paths
from envkit.transforms.stateful import MAX_BYTES, Leaf, OnField, blank, require_room, size_of

MAX_FRAMES = 100_000


class Window(Constant):
    """The last `length` values of a leaf, oldest first, on a new first or last axis.

    Before an episode's start stand zeros or, if it `repeats`, the first value. The windows of
    stored rows, from `over_rows`, are a tuple with a view for each age.
    """

    def __init__(self, length: int, *, repeats: bool, is_last_axis: bool = False) -> None:
        self.length, self.repeats, self.is_last_axis = length, repeats, is_last_axis

    def axis(self, shape: Shape) -> int:
        """Where time runs in the window of values of this shape, counted from the end."""
        return -1 if self.is_last_axis else -1 - len(shape)

    def empty(self, leaf: Array, batch_shape: Shape) -> LeafValue:
        axis = self.axis(leaf.shape)
        return np.expand_dims(blank(leaf, batch_shape), axis).repeat(self.length, axis)

    def advanced(
        self, xp: Namespace, window: Any, value: LeafValue, first: Any, shape: Shape
    ) -> Any:
        """A new window with `value` in it. `first` marks the rows whose episode begins with it."""
        axis = self.axis(shape)
        window = xp.shifted(window, value, axis)
        if self.repeats and first is not False and namespace(first).may_hold(first):
            return xp.overwritten(first, xp.expand_dims(value, axis=axis), window)
        return window

    def joined(self, xp: Namespace, window: Any, shape: Shape) -> LeafValue:
        """The window of values of this shape, as a new array."""
        return xp.stack(window, self.axis(shape)) if type(window) is tuple else xp.copy(window)

    def frame(self, window: Any, index: int, shape: Shape) -> LeafValue:
        """One of its values, counted from the oldest. It is not a copy."""
        return window[index if type(window) is tuple else at(index, self.axis(shape))]

    def over_rows(self, values: LeafValue, leaf: Array, times: Indices) -> tuple[LeafValue, ...]:
        """In NumPy, the window at each row that has `length - 1` before it. Time is the last of
        the leading axes. The rows whose `times` are negative are overwritten with padding.
        """
        early = np.nonzero(times < 0)
        firsts = (*early[:-1], early[-1] - times[early])
        values[early] = values[firsts] if self.repeats else blank(leaf)
        lead, count = (slice(None),) * (times.ndim - 1), times.shape[-1] - self.length + 1
        return tuple(values[(*lead, slice(age, age + count))] for age in range(self.length))


class Windowed(OnField):
    """Shows the `summary` of each leaf's window, which is its state."""

    def __init__(
        self, spec: EnvironmentSpec, field: str, keys: Keys, window: Window, *, masks: bool = False
    ) -> None:
        self.window, self.looks_back = window, window.length - 1
        self.forgets_at_first = window.repeats and field != "action"
        inner = getattr(spec, f"{field}s")
        with blaming("", field):  # Before any bounds are built.
            chosen = self.choose(inner, keys, masks or field != "observation")
            kept = [
                self.remembered_spec(x) for path, x in Structure(inner).items() if path in chosen
            ]
            self.history_bytes = size_of(kept) * window.length
            require_room("", self.history_bytes)
        super().__init__(spec, field, keys, masks=masks)

    def makes_new_arrays(self, field: str) -> bool:
        return len(self.leaves) == len(self.structure.leaves)

    def remembered_spec(self, leaf: Array) -> Array:
        """The spec of `remembered`."""
        return leaf

    def remembered(self, value: LeafValue) -> LeafValue:
        """The part of a value that goes in the window."""
        return value

    def summary(self, xp: Namespace, leaf: Leaf, window: Any, value: LeafValue) -> LeafValue:
        """The new value, as a new array, from the window that ends with `value`."""
        raise NotImplementedError

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return self.window.empty(self.remembered_spec(leaf.source), batch_shape)

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        xp, newest = namespace(value), self.remembered(value)
        window = self.window.advanced(xp, state, newest, step_type == FIRST, leaf.shape)
        return window, self.summary(xp, leaf, window, value)

    def observe_rows(self, observations: ValueTree, times: Indices) -> ValueTree:
        """What `observe` shows at each stored row, all at once. See `Window.over_rows`."""
        kept = (slice(None),) * (times.ndim - 1) + (slice(self.looks_back, None),)
        given = self.structure.flatten(observations)
        shown = [rows[kept] for rows in given]
        for leaf in self.leaves:
            rows, spec = self.remembered(given[leaf.place]), self.remembered_spec(leaf.source)
            windows = self.window.over_rows(rows, spec, times)
            shown[leaf.place] = self.summary(NUMPY, leaf, windows, shown[leaf.place])
        return self.structure.unflatten(shown)


class Frames(Window):
    """How frames are stacked. Arguments are as for `FrameStackingWrapper`.

    `owner` is named if one is wrong.
    """

    def __init__(
        self, owner: object, num_frames: int, flatten: bool, padding: str, axis: int
    ) -> None:
        super().__init__(
            whole_number(owner, "num_frames", num_frames, 1, MAX_FRAMES),
            repeats=one_of(owner, "padding", padding, ("zero", "repeat")) == "repeat",
            is_last_axis=one_of(owner, "axis", axis, (-1, 0)) == -1,
        )
        self.flatten = flatten

    def stack(self, window: LeafValue, shape: Shape) -> LeafValue:
        """The window of frames of this shape, as it is shown."""
        if not self.flatten:
            return window
        return window.reshape((*window.shape[: -1 - len(shape)], *self._stacked_shape(shape)))

    def spec(self, leaf: Array, path: Path = ()) -> Array:
        """The spec of the stacks of frames of `leaf`."""
        shape = self._stacked_shape(leaf.shape)
        if math.prod(shape) * leaf.dtype.itemsize > MAX_BYTES:
            raise SpecError(
                f"{self.length} frames of shape {leaf.shape} take over 2 GiB",
                "Stack fewer or smaller frames.",
                path,
            )
        if isinstance(leaf, StringArray):
            return StringArray(shape, leaf.string_type, leaf.name)
        stack = Array(shape, leaf.dtype, leaf.name)
        if isinstance(leaf, BoundedArray):
            stack = bounded(shape, leaf.dtype, *self._bounds(leaf), name=leaf.name)
        if axes := image_axes(leaf):
            return with_axes(stack, axes.stacked(self.length, self.is_last_axis, self.flatten))
        return stack

    def _bounds(self, leaf: BoundedArray) -> tuple[Any, Any]:
        if not self.repeats and self.length > 1:
            leaf = with_zero(leaf)
        if not leaf.minimum.ndim and not leaf.maximum.ndim:
            return leaf.minimum, leaf.maximum
        axis = self.axis(leaf.shape)
        low, high = (np.expand_dims(end, axis).repeat(self.length, axis) for end in bounds(leaf))
        return self.stack(low, leaf.shape), self.stack(high, leaf.shape)

    def _stacked_shape(self, shape: Shape) -> Shape:
        if not (self.flatten and shape):
            return (*shape, self.length) if self.is_last_axis else (self.length, *shape)
        if self.is_last_axis:
            return (*shape[:-1], shape[-1] * self.length)
        return (shape[0] * self.length, *shape[1:])


class FrameStack(Windowed):
    """Shows the whole window. As in Acme, that of a mask too."""

    window: Frames

    def __init__(self, spec: EnvironmentSpec, frames: Frames, keys: Keys) -> None:
        super().__init__(spec, "observation", keys, frames, masks=True)

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        return self.window.spec(leaf, path)

    def summary(self, xp: Namespace, leaf: Leaf, window: Any, value: LeafValue) -> LeafValue:
        return self.window.stack(self.window.joined(xp, window, leaf.shape), leaf.shape)


class _OfImages(Windowed):
    def choose(self, spec: SpecTree, keys: Keys, masks: bool) -> Collection[Path]:
        return image_paths(spec, keys)


class MaxPool(_OfImages):
    """Makes each image the maximum of the episode's last `count`."""

    def __init__(self, spec: EnvironmentSpec, count: int, keys: Keys) -> None:
        super().__init__(spec, "observation", keys, Window(count, repeats=True))

    def summary(self, xp: Namespace, leaf: Leaf, window: Any, value: LeafValue) -> LeafValue:
        older = (self.window.frame(window, age, leaf.shape) for age in range(self.looks_back or 1))
        return functools.reduce(xp.maximum, older, value)


class PartialStack(_OfImages):
    """Keeps the newest image whole, after one `channel` of each of the `count - 1` before."""

    def __init__(self, spec: EnvironmentSpec, count: int, channel: int, keys: Keys) -> None:
        self._channel = channel
        super().__init__(spec, "observation", keys, Window(count, repeats=False, is_last_axis=True))

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        axes, channel = image_axes(leaf) or channels_last(leaf.shape), self._channel
        if len(leaf.shape) != 3 or not axes.has_sides_first or channel >= leaf.shape[2]:
            problem = f"shape {leaf.shape} has no channel {channel} on its last axis"
            if len(leaf.shape) == 3 and not axes.has_sides_first:
                problem = f"shape {leaf.shape} has its frames or channels first"
            raise SpecError(problem, "Choose a channel of an image with channels last.", path)
        earlier = self.window.length - 1
        low, high = (
            np.concatenate([padded[..., channel, None]] * earlier + [bound], 2)
            for padded, bound in zip(bounds(with_zero(leaf)), bounds(leaf), strict=True)
        )
        if earlier:
            role = "trail" if axes.roles[2:] == ["colour"] else "frame"
            axes = ImageAxes((*axes.groups[:2], ((role, low.shape[2]),)))
        return with_axes(rebuilt(leaf, low.shape, leaf.dtype, low, high), axes)

    def remembered_spec(self, leaf: Array) -> Array:
        return Array(leaf.shape[:2], leaf.dtype)

    def remembered(self, value: LeafValue) -> LeafValue:
        return value[..., self._channel]

    def summary(self, xp: Namespace, leaf: Leaf, window: Any, value: LeafValue) -> LeafValue:
        older = window if type(window) is not tuple else xp.stack(window, -1)
        return xp.concat([older[..., :-1], value], axis=-1)


class Delay(Windowed):
    """Shows the oldest value of a window of `delay + 1`."""

    def __init__(self, spec: EnvironmentSpec, field: str, delay: int, keys: Keys = None) -> None:
        super().__init__(spec, field, keys, Window(delay + 1, repeats=field != "reward"))

    def summary(self, xp: Namespace, leaf: Leaf, window: Any, value: LeafValue) -> LeafValue:
        oldest = self.window.frame(window, 0, leaf.shape)
        return xp.copy(oldest if leaf.source.dtype.hasobject else oldest[()])


class ActionDelay(Delay):
    """An action has no step type, so the state also tells whether the window is still empty."""

    def __init__(self, spec: EnvironmentSpec, delay: int) -> None:
        super().__init__(spec, "action", delay)
        self.delays_actions = delay > 0

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return super().leaf_state(leaf, batch_shape), np.ones(batch_shape, bool)[()]

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Any
    ) -> tuple[Any, LeafValue]:
        xp, (window, is_empty) = namespace(value), state
        window = self.window.advanced(xp, window, value, is_empty, leaf.shape)
        return (window, is_empty & False), self.summary(xp, leaf, window, value)
