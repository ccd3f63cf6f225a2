"""Specs to and from TorchRL's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, DiscreteArray, StringArray

from envkit._extras import require
from envkit._types import SpecTree
from envkit.errors import SpecError, brief_error
from envkit.specs.bounds import (
    bounded,
    bounds,
    discrete_if_possible,
    dtype_range,
    is_integer,
    require_numeric,
)
from envkit.specs.conversions.arrays import shape_and_dtype
from envkit.specs.kinds import OneHotArray, SpaceArray
from envkit.specs.namespaces import read_values
from envkit.specs.structure import Path, Structure, children, key_name


def _leaf_to_torchrl(leaf: Array, path: Path) -> Any:
    data, torch = require("torchrl.data", "torchrl"), require("torch", "torchrl")
    if isinstance(leaf, StringArray):
        return data.NonTensor(leaf.shape, example_data=leaf.string_type())
    require_numeric(leaf, path, "TorchRL spec")
    form = {"shape": leaf.shape, "dtype": getattr(torch, leaf.dtype.name)}
    if isinstance(leaf, OneHotArray):
        return data.OneHot(leaf.num_values, **form)
    if isinstance(leaf, DiscreteArray):
        return data.Categorical(leaf.num_values, **form)
    (low, high), (least, most) = bounds(leaf), dtype_range(leaf.dtype)
    origin = "MultiBinary" if leaf.dtype == bool else getattr(leaf, "space", None)
    if origin == "MultiBinary" and not low.any() and (high == 1).all():
        return data.Binary(**form)
    if (low == least).all() and (high == most).all():
        return data.Unbounded(**form)
    if origin == "MultiDiscrete" and leaf.shape and not low.any():
        return data.MultiCategorical(torch.tensor(high.tolist()) + 1, **form)
    # Through Python's numbers, since PyTorch cannot read NumPy's bfloat16.
    return data.Bounded(low.tolist(), high.tolist(), **form)


def _to_torchrl(node: Any, path: Path) -> Any:
    if (pairs := children(node)) is None:
        return _leaf_to_torchrl(node, path)
    composite = require("torchrl.data", "torchrl").Composite()
    for key, child in node.items() if isinstance(node, Mapping) else pairs:
        name, converted = key_name(key), _to_torchrl(child, (*path, key))
        if name in composite:
            raise SpecError(f"two keys are both {name!r} as text", "Rename one.", path)
        try:
            composite[name] = converted
        except (AttributeError, KeyError) as error:
            problem = f"TorchRL refuses the key {name!r} ({brief_error(error)})"
            raise SpecError(problem, "Rename it.", path) from None
    return composite


def to_torchrl(spec: SpecTree) -> Any:
    """The TorchRL spec of the tree `spec`. It needs the `torchrl` extra.

    Every container becomes a `Composite`, whose keys are text: a tuple's are "0", "1" and so on.
    """
    Structure(spec)  # Refuses what is not a spec.
    return _to_torchrl(spec, ())


def _from_torchrl(node: Any, path: Path) -> SpecTree:
    data = require("torchrl.data", "torchrl")
    if isinstance(node, data.Composite):
        # A Composite holds None for an entry that it does not have.
        return {k: _from_torchrl(v, (*path, k)) for k, v in node.items() if v is not None}
    if isinstance(node, data.NonTensor) and type(node.example_data) in (str, bytes):
        return StringArray(node.shape, type(node.example_data))
    if not isinstance(node, (data.Unbounded, data.Bounded, data.OneHot, data.Categorical)):
        raise SpecError(
            f"{type(node).__name__} has no conversion",
            "Give a Composite of TorchRL's bounded, unbounded, categorical or one-hot specs; for "
            "text, a NonTensor with a string as its example_data; and of a stack, one member.",
            path,
        )
    leaf = shape_and_dtype(node, path)
    shape, dtype = leaf.shape, leaf.dtype
    if isinstance(node, data.Unbounded):
        return leaf
    if isinstance(node, data.Bounded):
        return bounded(shape, dtype, read_values(node.space.low), read_values(node.space.high))
    if isinstance(node, data.OneHot):
        is_one = len(shape) == 1 and not isinstance(node, data.MultiOneHot)
        return OneHotArray(shape[0], dtype) if is_one else bounded(shape, dtype, 0, 1)
    is_multi = isinstance(node, data.MultiCategorical)
    counts = read_values(node.nvec) if is_multi else np.asarray(node.space.n)
    if (counts < 1).any():
        raise SpecError("its number of values varies", "Give it a fixed n.", path)
    leaf = bounded(shape, dtype, 0, counts - 1)
    if not (shape and is_integer(leaf)):
        return discrete_if_possible(leaf)
    origin = "MultiBinary" if isinstance(node, data.Binary) else "MultiDiscrete"
    return SpaceArray(shape, dtype, leaf.minimum, leaf.maximum, None, origin)


def from_torchrl(spec: Any) -> SpecTree:
    """The spec tree of a TorchRL spec. It needs the `torchrl` extra.

    A `Composite` becomes a dict. Leaves keep their whole shapes, so for one member of a batched
    spec, give `spec[0]`. Devices and masks are dropped.

    - `Unbounded` becomes an `Array`, and `Bounded` a `BoundedArray`.
    - A scalar `Categorical` becomes a `DiscreteArray`, and a `OneHot` with one axis a
      `OneHotArray`.
    - Any other of those two, `Binary`, `MultiCategorical` and `MultiOneHot` become a
      `BoundedArray`.
    - A `NonTensor` whose `example_data` is text becomes a `StringArray`.
    - `Choice`, a lazy stack and a size of -1 are refused.
    """
    return _from_torchrl(spec, ())
