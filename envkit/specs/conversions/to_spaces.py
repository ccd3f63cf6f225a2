"""Specs to Gymnasium spaces."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._types import SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, is_integer, require_numeric
from envkit.specs.dtypes import is_bfloat16
from envkit.specs.images import AXES_OF_SPACE, mark_of
from envkit.specs.kinds import OneHotArray, OneOf, TextArray
from envkit.specs.structure import Path, Structure


def _leaf_space(leaf: Array, path: Path) -> Any:
    from gymnasium import spaces

    from envkit.specs.conversions import extra_spaces

    if isinstance(leaf, TextArray):
        return spaces.Text(leaf.max_length, min_length=leaf.min_length, charset=leaf.charset)
    if isinstance(leaf, StringArray) and not leaf.shape and leaf.string_type is str:
        return extra_spaces.AnyText()
    require_numeric(leaf, path, "Gymnasium space")
    if is_bfloat16(leaf.dtype):
        raise SpecError(
            "no Gymnasium space holds bfloat16",
            "Cast the leaf to float32, which holds every such value, with CastWrapper.",
            path,
        )
    if isinstance(leaf, OneHotArray):
        return extra_spaces.OneHot(leaf.num_values, leaf.dtype)
    low, high = bounds(leaf)
    origin = getattr(leaf, "space", None if leaf.shape else "Discrete")
    if origin == "MultiBinary" and leaf.dtype == np.int8 and not low.any() and (high == 1).all():
        return spaces.MultiBinary(leaf.shape[0] if len(leaf.shape) == 1 else leaf.shape)
    if is_integer(leaf) and isinstance(leaf, BoundedArray) and origin not in (None, "Box"):
        counts = high.astype(object) - low.astype(object) + 1
        # A space keeps its count in its own dtype.
        if np.all(counts <= min(np.iinfo(leaf.dtype).max, 2**62)) and np.all(high < 2**62):
            if origin != "Discrete":
                return spaces.MultiDiscrete(np.asarray(counts, leaf.dtype), leaf.dtype, start=low)
            # Early Gymnasium 1.x has int64 only.
            typed = "dtype" in inspect.signature(spaces.Discrete.__init__).parameters
            extra = {"dtype": leaf.dtype} if typed else {}
            return spaces.Discrete(int(counts), start=int(low), **extra)
    box = spaces.Box(low, high, leaf.shape, leaf.dtype)
    if (axes := mark_of(leaf)) is not None:
        setattr(box, AXES_OF_SPACE, axes.groups)
    return box


def _space(node: Any, path: Path) -> Any:
    from gymnasium import spaces

    if isinstance(node, Array):
        return _leaf_space(node, path)
    if isinstance(node, Mapping):
        return spaces.Dict([(key, _space(child, (*path, key))) for key, child in node.items()])
    if isinstance(node, OneOf) and is_choice(node):
        return spaces.OneOf(_space(node.options, (*path, "options")).spaces)
    return spaces.Tuple([_space(child, (*path, i)) for i, child in enumerate(node)])


def is_choice(node: OneOf) -> bool:
    """False once a wrapper, such as a frame stack, has made `choice` more than one index."""
    return getattr(node.choice, "num_values", None) == len(node.options) and not node.choice.shape


def to_space(spec: SpecTree) -> Any:
    """The Gymnasium space of the tree `spec`; the reverse of `from_space`.

    Lists and namedtuples become a `Tuple`. In Gymnasium 1.0, a `Discrete` is always int64. No space
    can hold bfloat16, so cast such a leaf to float32 first.

    >>> to_space({"speed": Array((2,), "float32")})
    Dict('speed': Box(-inf, inf, (2,), float32))
    """
    Structure(spec)  # Refuses what is not a spec.
    return _space(spec, ())
