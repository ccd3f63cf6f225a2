"""Checks values against spec trees, exactly."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._arguments import leading_shape
from envkit._types import BatchShape, LeafValue, SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds
from envkit.specs.dtypes import as_dtype
from envkit.specs.kinds import OneHotArray, is_one_hot
from envkit.specs.namespaces import is_foreign, is_narrowed_by_jax, read_values
from envkit.specs.reading import Reader
from envkit.specs.rows import batched
from envkit.specs.structure import Constant, Path, Shape, Structure, path_name

# The kind, description and fix of what is wrong with a leaf's value.
_Fault = tuple[str, str, str]
# `_array_fault` finds all that these methods do, in less time.
_PLAIN_CHECKS = (Array.validate, BoundedArray.validate)


def _form_fault(leaf: Array, shape: Shape, dtype: Any) -> _Fault | None:
    if shape != leaf.shape:
        problem = f"expected shape {leaf.shape}, got {shape}"
        return "shape", problem, "Reshape the value, or correct the spec."
    if dtype != leaf.dtype:
        problem = f"expected dtype {leaf.dtype}, got {dtype}"
        return "dtype", problem, "Cast the value, or correct the spec."
    return None


def _bounds_fault(leaf: BoundedArray, array: LeafValue) -> _Fault | None:
    low, high = leaf.minimum, leaf.maximum
    if array.ndim:
        is_outside = np.count_nonzero(array < low) or np.count_nonzero(array > high)
    else:  # Scalars compare several times faster than arrays do.
        is_outside = array[()] < low[()] or array[()] > high[()]
    if not is_outside:
        return None
    low, high = bounds(leaf)
    at = tuple(np.argwhere((array < low) | (array > high))[0].tolist())
    where = f" at index {list(at)}" if at else ""
    problem = f"expected a value in [{low[at]!s}, {high[at]!s}]{where}, got {array[at]!s}"
    return "bounds", problem, "Clip the value, or widen the spec's bounds."


def _array_fault(leaf: Array, value: LeafValue) -> _Fault | None:
    try:
        array = np.asarray(value, object if isinstance(leaf, StringArray) else None)
    except (ValueError, TypeError):
        return "structure", f"expected an array, got {value!r:.60}", "Give a regular array."
    if fault := _form_fault(leaf, array.shape, array.dtype):
        if array.dtype.kind != "O" or leaf.dtype.kind == "O":
            return fault
        return "structure", f"expected an array, got {value!r:.60}", "Give one, or fix the spec."
    return _bounds_fault(leaf, array) if isinstance(leaf, BoundedArray) else None


def _foreign_fault(leaf: Array, value: LeafValue) -> _Fault | None:
    """The fault of a JAX or PyTorch array. Under a trace, it has only a shape and a dtype."""
    try:
        dtype = as_dtype(value.dtype)
    except TypeError:  # Such as a JAX key's.
        dtype = value.dtype
    if (known := read_values(value)) is None:
        fault = _form_fault(leaf, tuple(value.shape), dtype)
    else:
        fault = leaf_fault(leaf, known)
    if fault and fault[0] == "dtype" and is_narrowed_by_jax(value, leaf.dtype):
        return *fault[:2], "Turn on jax_enable_x64, or narrow the spec with SinglePrecisionWrapper."
    return fault


def leaf_fault(leaf: Array, value: LeafValue) -> _Fault | None:
    """The kind, description and fix of what is wrong with one leaf's value, if anything."""
    if type(value) is not np.ndarray and is_foreign(value):
        return _foreign_fault(leaf, value)
    if type(leaf).validate in _PLAIN_CHECKS:
        return _array_fault(leaf, value)
    try:
        leaf.validate(value)
    except (ValueError, TypeError) as error:
        return _array_fault(leaf, value) or ("value", str(error), "Correct the value or the spec.")
    return None


def _one_hot_fault(leaf: Array, rows: LeafValue) -> _Fault | None:
    """What the spec of a batch of `leaf` cannot say: that each row is one-hot."""
    if not isinstance(leaf, OneHotArray):
        return None
    known = read_values(rows)
    if known is None or is_one_hot(known):
        return None
    return "value", "expected one-hot vectors", "Correct the value or the spec."


def _error(paths: list[Path], faults: list[_Fault | None]) -> SpecError:
    """The error for the first bad leaf, with a line for each of the others."""
    (path, first), *rest = [(p, fault) for p, fault in zip(paths, faults, strict=True) if fault]
    lines = [f"Also {path_name(at)}: {problem}. {fix}" for at, (_, problem, fix) in rest]
    return SpecError(first[1], "\n".join([first[2], *lines]), path)


def validate_with(structure: Structure, value: ValueTree) -> list[Any]:
    """The leaves of `value`, if it fits."""
    leaves = structure.flatten(value)
    structure.check_containers(value)
    if any(faults := [*map(leaf_fault, structure.leaves, leaves)]):
        raise _error(structure.paths, faults)
    return leaves


def validate(spec: SpecTree, value: ValueTree, batch_shape: BatchShape = ()) -> ValueTree:
    """Returns `value` if it fits `spec` in structure, shape, dtype and bounds.

    Nothing is cast. NaN passes, as it does in dm_env; `envkit.check` reports it. Every leaf must
    have the leading axes `batch_shape`. Leaves may be JAX's or PyTorch's, with gradients or not.
    Under a trace such as `jit` there are no values, so only shapes and dtypes are checked. A JAX
    array fits a 64-bit spec only with `jax_enable_x64`.

    >>> validate({"arm": Array((2,), np.float32)}, {"arm": np.zeros(2)})
    Traceback (most recent call last):
    envkit.errors.SpecError: arm: expected dtype float32, got float64. Cast the value, ...

    Raises:
        SpecError: A `ValueError` that names every leaf that does not fit, or else the first
            container that does not. Its `path` is that of the first.
    """
    structure = Structure(spec)
    if type(batch_shape) is tuple and not batch_shape:
        validate_with(structure, value)
        return value
    batch_shape = leading_shape("validate", batch_shape)
    whole = Structure(batched(spec, batch_shape)) if batch_shape else structure
    items = structure.flatten(value)
    structure.check_containers(value)
    faults = [
        leaf_fault(rows, item) or _one_hot_fault(leaf, item)
        for leaf, rows, item in zip(structure.leaves, whole.leaves, items, strict=True)
    ]
    if any(faults):
        raise _error(structure.paths, faults)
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
            if fault := leaf_fault(leaf, item if hasattr(item, "dtype") else leaves[-1]):
                raise SpecError(fault[1], fault[2], reader.path)
        return structure.unflatten(leaves)
