"""Everything that is wrong with one value, where `validate` stops at the first thing."""

from __future__ import annotations

import contextlib
import functools
import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from envkit._types import ValueTree
from envkit.errors import SpecError
from envkit.specs.dtypes import kind_of
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Structure, children, leaves_with_paths, path_name
from envkit.specs.validation import leaf_fault

Leaves = dict[str, Any]
_NUMBERS = frozenset({type(None), bool, int, float, np.float32, np.float64, np.int32, np.int64})
_name = functools.lru_cache(maxsize=4096, typed=True)(path_name)


class Fault(NamedTuple):
    kind: str
    path: str
    message: str


def value_faults(field: str, structure: Structure, value: ValueTree) -> Iterator[Fault]:
    """The faults of `value`. An action may use Python numbers, and a list for a tuple."""
    try:
        items = structure.flatten(value)
        if field != "action":
            structure.check_containers(value)
    except SpecError as error:
        yield Fault("structure", path_name((field, *error.path)), f"{error.problem}. {error.fix}")
        return
    for path, leaf, item in zip(structure.paths, structure.leaves, items, strict=True):
        if field == "action" and not hasattr(item, "dtype"):
            with contextlib.suppress(SpecError):
                item = LeafReader(leaf).read(item)
        fault = leaf_fault(leaf, item) or list_fault(item)
        if fault is not None:
            name = path_name((field, *path))
            yield Fault(fault[0], name, f"{fault[1]}. {fault[2]}")
            if fault[0] != "dtype":
                continue
            # A wrong dtype must not hide wrong numbers.
            with contextlib.suppress(SpecError):
                fault = leaf_fault(leaf, LeafReader(leaf).read(item))
                if fault is not None:
                    yield Fault(fault[0], name, f"{fault[1]}. {fault[2]}")
        if not _is_finite(item):
            name = path_name((field, *path))
            if np.isnan(item).any():
                yield Fault(
                    "nan", name, "expected numbers, got NaN. Find the arithmetic that made it."
                )
            elif field != "action":
                yield Fault(
                    "infinite", name, "it has infinite values, which few learners can take."
                )


def list_fault(item: Any) -> tuple[str, str, str] | None:
    """dm_env's own validation takes a list for an array, and dm-tree then takes it for a tree."""
    if isinstance(item, (list, tuple)):
        return "structure", f"expected an array, got a {type(item).__name__}", "Use np.array."
    return None


def _is_finite(item: Any) -> bool:
    if isinstance(item, (float, np.floating)):
        return math.isfinite(item)
    array = np.asarray(item)
    return kind_of(array.dtype) not in "fc" or np.count_nonzero(np.isfinite(array)) == array.size


def named_leaves(field: str, value: ValueTree) -> Leaves:
    """Each leaf by its name, for any value at all."""
    if children(value) is None:
        return {field: value}
    return {_name(path): leaf for path, leaf in leaves_with_paths(value, (field,))}


def checksums(leaves: Leaves) -> dict[str, object]:
    return {name: _checksum(leaf) for name, leaf in leaves.items()}


def fingerprint(field: str, value: ValueTree) -> dict[str, object]:
    """A checksum of each leaf, by its name."""
    return checksums(named_leaves(field, value))


class Held:
    """The arrays of the first few values, where a ring of buffers comes back, and the last few."""

    def __init__(self, count: int) -> None:
        self._count, self._groups = count, list[list[tuple[str, np.ndarray]]]()
        self._before: list[tuple[str, np.ndarray, bytes]] = []

    def add(self, leaves: Leaves) -> None:
        if arrays := [(name, x) for name, x in leaves.items() if isinstance(x, np.ndarray)]:
            self._groups.append(arrays)
            del self._groups[self._count : -self._count]

    def look(self) -> None:
        self._before = [(name, x, x.tobytes()) for group in self._groups for name, x in group]

    def changed(self) -> list[str]:
        """The names of the arrays that have changed since `look`."""
        return sorted({name for name, x, before in self._before if x.tobytes() != before})


def _checksum(leaf: Any) -> object:
    if type(leaf) in _NUMBERS:
        return leaf if leaf == leaf else "nan"
    try:
        array = np.asarray(leaf)
    except (ValueError, TypeError, RuntimeError):
        return type(leaf)
    if array.dtype == object:
        return [item if isinstance(item, (str, bytes)) else type(item) for item in array.flat]
    if array.dtype.kind == "V" or array.dtype.char in "gG":  # Their padding holds anything.
        return repr(array.tolist())
    return array.shape, zlib.crc32(array.tobytes())


def changed(before: dict[str, object], after: dict[str, object]) -> list[str]:
    """The names of the leaves that differ between two fingerprints."""
    if before == after:
        return []
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]
