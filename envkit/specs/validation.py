"""Checks values against spec trees, exactly."""

from __future__ import annotations

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import leading_shape
from envkit._types import BatchShape, LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds
from envkit.specs.kinds import OneHotArray, is_one_hot
from envkit.specs.reading import Reader
from envkit.specs.rows import batched
from envkit.specs.structure import Constant, Path, Structure


def leaf_fault(leaf: Array, value: LeafValue) -> tuple[str, str, str] | None:
    """The kind, description and fix of what is wrong with one leaf's value, if anything."""
    try:
        leaf.validate(value)
    except (ValueError, TypeError) as error:
        complaint = str(error)
    else:
        return None
    try:
        array = np.asarray(value, object if leaf.dtype.kind == "O" else None)
    except (ValueError, TypeError):
        return "structure", f"expected an array, got {value!r:.60}", "Give a regular array."
    if array.dtype.kind == "O" and leaf.dtype.kind != "O":
        return "structure", f"expected an array, got {value!r:.60}", "Give one, or fix the spec."
    if array.shape != leaf.shape:
        problem = f"expected shape {leaf.shape}, got {array.shape}"
        return "shape", problem, "Reshape the value, or correct the spec."
    if array.dtype != leaf.dtype:
        problem = f"expected dtype {leaf.dtype}, got {array.dtype}"
        return "dtype", problem, "Cast the value, or correct the spec."
    if isinstance(leaf, BoundedArray):
        low, high = bounds(leaf)
        outside = np.flatnonzero((array < low) | (array > high))
        if outside.size:
            at = tuple(map(int, np.unravel_index(outside[0], leaf.shape))) if leaf.shape else ()
            where = f" at index {list(at)}" if at else ""
            problem = f"expected a value in [{low[at]!s}, {high[at]!s}]{where}, got {array[at]!s}"
            return "bounds", problem, "Clip the value, or widen the spec's bounds."
    return "value", complaint, "Correct the value or the spec."


def validate_leaf(path: Path, leaf: Array, value: LeafValue) -> None:
    fault = leaf_fault(leaf, value)
    if fault is not None:
        raise SpecError(fault[1], fault[2], path)


def validate_with(structure: Structure, value: ValueTree) -> None:
    leaves = structure.flatten(value)
    structure.check_containers(value)
    for path, leaf, item in zip(structure.paths, structure.leaves, leaves, strict=True):
        validate_leaf(path, leaf, item)


def validate(spec: SpecTree, value: ValueTree, batch_shape: BatchShape = ()) -> ValueTree:
    """Returns `value` if it fits `spec` in structure, shape, dtype and bounds.

    Nothing is cast. NaN passes, as it does in dm_env; `envkit.check` reports it. Every leaf must
    have the leading axes `batch_shape`.

    >>> validate({"arm": Array((2,), np.float32)}, {"arm": np.zeros(2)})
    Traceback (most recent call last):
    envkit.errors.SpecError: arm: expected dtype float32, got float64. Cast the value, ...

    Raises:
        SpecError: A `ValueError` that names the first leaf that does not fit.
    """
    structure, lead = Structure(spec), leading_shape("validate", batch_shape)
    validate_with(Structure(batched(spec, lead)) if lead else structure, value)
    for (path, leaf), item in zip(structure.items(), structure.flatten(value), strict=True):
        if lead and isinstance(leaf, OneHotArray) and not is_one_hot(np.asarray(item)):
            raise SpecError("expected one-hot vectors", "Correct the value or the spec.", path)
    return value


class StrictActions(Constant):
    """Validates actions exactly, and returns copies.

    Python numbers and lists have no dtype to be wrong, so they are read into the spec's.
    """

    def __init__(self, spec: SpecTree) -> None:
        reader = Reader(spec, copy=True)
        self._structure, self._readers = reader.structure, reader.leaf_readers

    def __call__(self, action: ValueTree) -> ValueTree:
        structure, leaves = self._structure, []
        items = structure.flatten(action)
        for reader, leaf, item in zip(self._readers, structure.leaves, items, strict=True):
            leaves.append(reader.read(item))
            validate_leaf(reader.path, leaf, item if hasattr(item, "dtype") else leaves[-1])
        return structure.unflatten(leaves)
