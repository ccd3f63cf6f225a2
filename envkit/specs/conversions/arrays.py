"""Specs from trees of arrays, and to JAX's shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, StringArray

from envkit._arguments import leading_shape
from envkit._extras import require
from envkit._types import BatchShape, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import require_numeric
from envkit.specs.dtypes import as_dtype
from envkit.specs.structure import Path, Structure, children, container_like, map_leaves


def to_jax(spec: SpecTree, batch_shape: BatchShape = ()) -> Any:
    """The tree `spec`, with a `jax.ShapeDtypeStruct` for each leaf. Needs the `jax` extra.

    Every leaf gets the leading axes `batch_shape`. Dtypes are the spec's own, 64-bit ones too.

    >>> to_jax({"arm": Array((2,), np.float32)}, 8)
    {'arm': ShapeDtypeStruct(shape=(8, 2), dtype=float32)}
    """
    jax, batch_shape = require("jax", "jax"), leading_shape("to_jax", batch_shape)
    for path, leaf in Structure(spec).items():
        require_numeric(leaf, path, "JAX array")
    return map_leaves(lambda _, x: jax.ShapeDtypeStruct(batch_shape + x.shape, x.dtype), spec)


def shape_and_dtype(array: Any, path: Path) -> Array:
    """The unbounded spec of anything that has a shape and a dtype."""
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        raise SpecError(
            f"expected something with a shape and a dtype, got {array!r:.60}",
            "Give arrays, in dicts, tuples, lists and dataclasses.",
            path,
        )
    if not all(isinstance(size, (int, np.integer)) and size >= 0 for size in array.shape):
        raise SpecError(
            f"the shape {tuple(array.shape)} varies, and a spec has one fixed shape",
            "Pad the leaf to a fixed size.",
            path,
        )
    try:
        return Array(array.shape, as_dtype(array.dtype))
    except TypeError:
        raise SpecError(
            f"NumPy has no dtype for {array.dtype}", "Drop the leaf, or turn it into numbers.", path
        ) from None


def _leaf_spec(array: Any, path: Path) -> Array:
    if isinstance(array, (int, float, str, bytes)):
        array = np.asarray(array)
    leaf = shape_and_dtype(array, path)
    if leaf.dtype.kind not in "OSTU":
        return leaf
    items = np.asarray(array, object).ravel()
    for string_type in (str, bytes):
        if all(isinstance(item, string_type) for item in items):
            return StringArray(leaf.shape, string_type)
    raise SpecError(
        f"expected numbers or text, got {array!r:.60}", "Give the array a real dtype.", path
    )


def _tree_spec(node: Any, path: Path) -> SpecTree:
    # Containers that are not plain ones may refuse to hold specs, as a TensorDict does.
    if isinstance(node, Mapping) and not isinstance(node, dict):
        node = dict(node.items())
    elif dataclasses.is_dataclass(node) and not hasattr(node, "dtype"):
        node = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if (pairs := children(node)) is None:
        return _leaf_spec(node, path)
    return container_like(node, {key: _tree_spec(child, (*path, key)) for key, child in pairs})


def from_arrays(tree: Any) -> SpecTree:
    """The unbounded specs of `tree`, whose leaves have a shape and a dtype, or are scalars.

    Dataclasses, and mappings that are not dicts, become dicts. Text becomes a `StringArray`.

    >>> from_arrays({"arm": np.zeros(2, np.float32)})
    {'arm': Array(shape=(2,), dtype=dtype('float32'), name=None)}
    """
    return _tree_spec(tree, ())
