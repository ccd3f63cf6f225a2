"""Wrappers that change dtypes."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import dm_env

from envkit import transforms
from envkit._arguments import one_of
from envkit.specs.environment import FIELDS
from envkit.wrappers.transforming import TransformWrapper


class SinglePrecisionWrapper(TransformWrapper):
    """Casts float64 to float32 and int64 to int32, in all four specs and their values.

    Actions are cast back, inside the inner bounds. An integer that int32 cannot hold is an error.

    >>> from envkit.testing import fakes
    >>> env = SinglePrecisionWrapper(fakes.ContinuousEnvironment(dtype="float64"))
    >>> env.reset().observation.dtype
    dtype('float32')
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, **dict.fromkeys(FIELDS, transforms.SinglePrecision))


class CastWrapper(TransformWrapper):
    """Casts the numeric leaves of `fields` to `dtype`, or by a mapping from old dtypes to new.

    A value that an integer type or float16 cannot hold is an error. Actions are cast back.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        dtype: Any,
        fields: Iterable[str] = ("observation",),
    ) -> None:
        names = [fields] if isinstance(fields, str) else fields
        cast = functools.partial(transforms.Cast, dtype=dtype)
        super().__init__(environment, **{one_of(self, "a field", n, FIELDS): cast for n in names})
