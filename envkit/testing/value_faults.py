"""Everything that is wrong with one value, where `validate` stops at the first thing."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from envkit._types import ValueTree
from envkit.errors import SpecError
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Structure, leaves_with_paths, path_name
from envkit.specs.validation import leaf_fault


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
    for (path, leaf), item in zip(structure.items(), items, strict=True):
        if field == "action" and not hasattr(item, "dtype"):
            with contextlib.suppress(SpecError):
                item = LeafReader(leaf).read(item)
        fault = leaf_fault(leaf, item)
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
        if (array := np.asarray(item)).dtype.kind in "fc" and not np.isfinite(array).all():
            name = path_name((field, *path))
            if np.isnan(array).any():
                yield Fault(
                    "nan", name, "expected numbers, got NaN. Find the arithmetic that made it."
                )
            elif field != "action":
                yield Fault(
                    "infinite", name, "it has infinite values, which few learners can take."
                )


def watch_arrays(groups: Iterable[Iterable[tuple[str, Any]]]) -> Callable[[], set[str]]:
    """A function that gives the names of those of the arrays that have changed since now."""
    kept = [(name, array, array.tobytes()) for group in groups for name, array in group]
    return lambda: {name for name, array, before in kept if array.tobytes() != before}


def fingerprint(field: str, value: ValueTree) -> dict[str, object]:
    """A checksum of each leaf, by its name, for any value at all."""
    return {path_name(path): _checksum(leaf) for path, leaf in leaves_with_paths(value, (field,))}


def arrays(field: str, value: ValueTree) -> list[tuple[str, Any]]:
    """The name and array of each leaf that could be written to."""
    leaves = leaves_with_paths(value, (field,))
    return [(path_name(path), leaf) for path, leaf in leaves if isinstance(leaf, np.ndarray)]


def _checksum(leaf: Any) -> object:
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
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]
