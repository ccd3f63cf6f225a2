"""Casts chosen fields to any dtype."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import dm_env
import numpy as np
from dm_env.specs import BoundedArray

from envkit import transforms
from envkit._arguments import one_of
from envkit._types import DType, Keys, SpecTree
from envkit.core.layer import TransformWrapper
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_float, is_numeric
from envkit.specs.environment import FIELDS
from envkit.specs.structure import Path, Structure
from envkit.transforms.casting import ActionCast

_Field = Literal["observation", "action", "reward", "discount"]


class CastWrapper(TransformWrapper):
    """Casts the numeric leaves of `fields` to `dtype`, or by a mapping from old dtypes to new.

    A value that an integer type or float16 cannot hold is an error. Actions are cast back.
    `keys` chooses the leaves of the observation.

    Specs: the dtypes of those fields change.

    >>> import envkit
    >>> CastWrapper(envkit.load("gym:Pendulum-v1", seed=0), "float16").reset().observation.dtype
    dtype('float16')
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        dtype: DType | Mapping[Any, Any],
        fields: _Field | Iterable[_Field] = ("observation",),
        keys: Keys = None,
    ) -> None:
        names = [fields] if isinstance(fields, str) else fields
        casts: dict[str, Any] = {
            one_of(self, "a field", name, FIELDS): functools.partial(
                _cast_action if name == "action" else transforms.Cast, dtype=dtype
            )
            for name in names
        }
        if keys is not None:
            if "observation" not in casts:
                raise ValueError(
                    f"{type(self).__name__}: keys needs 'observation' among the fields."
                )
            casts["observation"] = functools.partial(transforms.Cast, dtype=dtype, keys=keys)
        super().__init__(environment, **casts)


def _cast_action(spec: SpecTree, dtype: DType | Mapping[Any, Any]) -> transforms.Cast:
    """A cast whose new spec allows no action that the old one cannot hold."""
    cast = transforms.Cast(spec, dtype)
    new_leaves = iter(Structure(cast.spec).leaves)

    def limited(path: Path, leaf: Any) -> Any:
        new = next(new_leaves)
        if not is_numeric(leaf) or is_float(leaf) or np.can_cast(new.dtype, leaf.dtype):
            return leaf
        if is_float(new):
            raise SpecError(
                f"is an integer, and {new.dtype} would allow values between its own",
                "Map only float dtypes, as in {'float64': 'float16'}, or use OneHotActionWrapper.",
                path,
            )
        is_bounded = isinstance(leaf, BoundedArray)
        return leaf if is_bounded else bounded(leaf.shape, leaf.dtype, *bounds(leaf), leaf.name)

    structure = Structure(spec)
    narrowed = structure.unflatten([limited(path, leaf) for path, leaf in structure.items()])
    result = ActionCast(narrowed, dtype)
    result.source_spec = spec
    return result
