"""Spec trees as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray, StringArray

from envkit._types import SpecTree
from envkit.specs.bounds import bounded, bounds, discrete_if_possible, is_numeric
from envkit.specs.dtypes import kind_of
from envkit.specs.kinds import OneHotArray
from envkit.specs.structure import Structure, path_name


def _bound(values: Any) -> str:
    flat = np.asarray(values).ravel()
    is_float = kind_of(flat.dtype) == "f"
    # Adding 0.0 makes a bound of -0.0 the 0.0 that it equals.
    texts = [f"{float(item) + 0.0:.4g}" if is_float else str(item) for item in flat[:4]]
    if flat.size and (flat == flat[0]).all():
        return texts[0]
    return "(" + " ".join(texts) + (" ...)" if flat.size > 4 else ")")


def _values(leaf: Array) -> str:
    if 0 in leaf.shape:
        return "empty"
    if isinstance(leaf, DiscreteArray):
        return f"discrete, {leaf.num_values} values"
    if isinstance(leaf, OneHotArray):
        return "one-hot"
    if isinstance(leaf, BoundedArray):
        return f"{_bound(leaf.minimum)} to {_bound(leaf.maximum)}"
    return "any"


def as_declared(leaf: Array) -> tuple[str, str, str]:
    """A leaf's shape, dtype and range of values, in the form in which it was written."""
    dtype = leaf.string_type.__name__ if isinstance(leaf, StringArray) else str(leaf.dtype)
    return str(leaf.shape), dtype, _values(leaf)


def describe(leaf: Array) -> tuple[str, str, str]:
    """A leaf's shape, dtype and range of values, in the same words for all leaves that equal it."""
    if is_numeric(leaf) and not isinstance(leaf, OneHotArray):
        leaf = discrete_if_possible(bounded(leaf.shape, leaf.dtype, *bounds(leaf)))
    return as_declared(leaf)


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as lines, with the columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def table(spec: SpecTree) -> str:
    """`spec`, which is a spec tree or an `EnvironmentSpec`, as a table with a row for each leaf.

    >>> print(table({"goal": DiscreteArray(3), "arm": BoundedArray((2,), "float32", -1, 1)}))
    leaf  shape  dtype    values
    arm   (2,)   float32  -1 to 1
    goal  ()     int32    discrete, 3 values
    """
    return columns(leaf_rows(spec))


def leaf_rows(spec: SpecTree) -> list[tuple[str, ...]]:
    """A header, and a row for each leaf."""
    rows = [
        (path_name(path) or leaf.name or "value", *as_declared(leaf))
        for path, leaf in Structure(spec).items()
    ]
    return [("leaf", "shape", "dtype", "values"), *rows]


def brief(values: Any) -> str:
    """Values on one short line, for messages."""
    flat = np.asarray(values).ravel()
    texts = [str(item) for item in flat[:5]]
    if flat.size == 1 or (flat.size and flat.dtype.kind != "O" and (flat == flat[0]).all()):
        return texts[0]
    return "[" + ", ".join(texts if flat.size <= 5 else [*texts[:4], "..."]) + "]"
