"""Leaf specs that say more than dm_env's own, each a subclass of the one it refines."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import BoundedArray, StringArray

from envkit._types import DType, LeafValue


class SpaceArray(BoundedArray):
    """A `BoundedArray` that remembers which of several look-alike spaces it came from."""

    def __init__(
        self, shape: Any, dtype: DType, minimum: Any, maximum: Any, name: str | None, space: str
    ) -> None:
        super().__init__(shape, dtype, minimum, maximum, name)
        self.space = space

    def __reduce__(self) -> Any:
        arguments = (self.shape, self.dtype, self.minimum, self.maximum, self.name, self.space)
        return type(self), arguments


class OneHotArray(BoundedArray):
    """A vector of `num_values` zeros, with exactly one replaced by a 1.

    `dtype` and `name` are as for any `Array`.
    """

    def __init__(self, num_values: int, dtype: DType = np.float32, name: str | None = None) -> None:
        super().__init__((num_values,), dtype, 0, 1, name)
        self.num_values = int(num_values)

    def validate(self, value: LeafValue) -> LeafValue:
        value = super().validate(value)
        if not is_one_hot(value):
            self._fail_validation("Expected a one-hot vector but found %s", value)
        return value

    def generate_value(self) -> LeafValue:
        return (np.arange(self.num_values) == 0).astype(self.dtype)

    def __repr__(self) -> str:
        return f"OneHotArray(num_values={self.num_values}, dtype={self.dtype}, name={self.name!r})"

    def __reduce__(self) -> Any:
        return type(self), (self.num_values, self.dtype, self.name)


def is_one_hot(value: LeafValue) -> bool:
    """Whether every vector along the last axis is one-hot."""
    ones = value == 1
    return bool((ones | (value == 0)).all() and (ones.sum(axis=-1) == 1).all())


class TextArray(StringArray):
    """One string, with the length and characters of the `Text` space it came from."""

    def __init__(
        self, min_length: int, max_length: int, charset: str, name: str | None = None
    ) -> None:
        super().__init__((), str, name)
        self.min_length = min_length
        self.max_length = max_length
        self.charset = charset

    def generate_value(self) -> LeafValue:
        return np.array(self.charset[:1] * self.min_length, dtype=object)

    def __reduce__(self) -> Any:
        return type(self), (self.min_length, self.max_length, self.charset, self.name)


class OneOf(NamedTuple):
    """A `OneOf` space's value: `choice` is the chosen index, and `options` has a value for each.

    Only `options[choice]` counts. The others are placeholders that keep the structure fixed.
    """

    choice: Any
    options: Any
