"""Which array of an episode file holds which leaf, and in what dtype."""

from __future__ import annotations

import json
import pathlib
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array, StringArray

from envkit import specs
from envkit._files import atomic_write
from envkit.errors import SpecError
from envkit.recording.documents import read_document, require_small_row
from envkit.specs.bounds import bounds, is_numeric
from envkit.specs.comparison import as_opened
from envkit.specs.dtypes import is_bfloat16
from envkit.specs.structure import Constant, Path, Structure, path_name

FORMAT = 1
METADATA = "envkit.json"
FLAGS = ("is_first", "is_last", "is_terminal")
FIELDS = ("observation", "action", "reward", "discount", "info")
_RESERVED = {*FLAGS, "action", "reward", "discount"}
# The name, row shape and dtype of each array of a file.
Form = tuple[tuple[str, tuple[int, ...], Any], ...]


class Column(NamedTuple):
    """One array of the file: its name, the leaf that it holds, and the dtype that it has."""

    name: str
    field: str
    path: Path
    leaf: Any
    dtype: Any

    def widened(self, stored: Any) -> Any:
        """`stored` in the leaf's dtype. What `precision` rounded past a bound is put back on it."""
        rows = stored.astype(self.leaf.dtype, copy=False)
        if self.dtype == self.leaf.dtype or self.leaf.dtype.kind != "f":
            return rows
        low, high = bounds(self.leaf, self.dtype)
        return np.where((stored >= low) & (stored <= high), np.clip(rows, *bounds(self.leaf)), rows)


def _stored_dtype(leaf: Array, precision: int | None) -> np.dtype[Any]:
    dtype = leaf.dtype
    if is_bfloat16(dtype):  # An npz file cannot name it, and float32 holds it exactly.
        return np.dtype(np.float32)
    if precision is None or dtype.kind not in "iuf" or dtype.itemsize * 8 <= precision:
        return dtype
    return np.dtype(f"{dtype.kind}{precision // 8}")


class Layout(Constant):
    """The columns of a folder's episodes. Their names follow from the specs alone."""

    # False for a plain Dreamer folder, whose specs are only read off its arrays.
    is_declared = True

    def __init__(self, spec: specs.EnvironmentSpec, info: Any, precision: int | None) -> None:
        self.spec, self.info, self.precision = spec, info, precision
        self.structures = dict(zip(FIELDS, map(Structure, (*spec, info)), strict=True))
        taken = set(_RESERVED)
        self.by_field: dict[str, list[Column]] = {}
        # Observations choose last, so that it is their keys that give way.
        for field in (*FIELDS[1:], FIELDS[0]):
            self.by_field[field] = []
            for path, leaf in self.structures[field].items():
                if not is_numeric(leaf) and not isinstance(leaf, StringArray):
                    error = SpecError(f"cannot store dtype {leaf.dtype}", "Filter it out.", path)
                    raise error.within("EpisodeRecorder", field)
                is_key = field == "observation" and path
                name = re.sub(r"[\x00-\x1f\\]", "_", path_name(path if is_key else (field, *path)))
                while path and (name in taken or not name):
                    name = f"{field}/{name}"
                taken.add(name)
                dtype = _stored_dtype(leaf, precision)
                self.by_field[field].append(Column(name, field, path, leaf, dtype))
        self.columns = [column for field in FIELDS for column in self.by_field[field]]

    def tree(self, field: str, arrays: Mapping[str, Any]) -> Any:
        """One field's arrays, in the structure of its spec."""
        return self.structures[field].unflatten([arrays[c.name] for c in self.by_field[field]])

    def differences(self, other: Layout) -> list[str]:
        lines = specs.diff(as_opened(self.spec, other.spec), other.spec)
        lines += specs.diff({"info": self.info}, {"info": other.info})
        if self.precision != other.precision:
            lines.append(f"precision: {self.precision} -> {other.precision}")
        return lines


def read_layout(directory: pathlib.Path) -> Layout | None:
    """The layout that a folder declares, or None for a plain Dreamer folder."""
    path = directory / METADATA
    if not path.exists():
        return None
    try:
        document = read_document(path)
        if document["format"] != FORMAT:
            raise ValueError(f"it has format {document['format']!r:.20}; upgrade envkit")
        require_small_row(document)
        spec, info = (specs.from_json(json.dumps(document[key])) for key in ("spec", "info"))
        if document["precision"] not in (None, 16, 32, 64):
            raise ValueError(f"it has precision {document['precision']!r:.20}")
        return Layout(specs.EnvironmentSpec(*spec), info, document["precision"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(
            f"{path} cannot be read: {error}. Move it away to read the folder as plain Dreamer's."
        ) from None


def claim_folder(directory: pathlib.Path, layout: Layout) -> None:
    """Declares `layout` for the folder, unless one is declared, and refuses if that is another."""
    directory.mkdir(parents=True, exist_ok=True)
    # In this order: another recorder may be starting, and it declares before it writes.
    has_episodes = next(directory.glob("*.npz"), None) is not None
    if not (directory / METADATA).exists():
        if has_episodes:
            raise ValueError(
                f"EpisodeRecorder: {directory} holds episodes of unknown specs. Use another folder."
            )
        document = {
            "format": FORMAT,
            "precision": layout.precision,
            "spec": json.loads(specs.to_json(layout.spec)),
            "info": json.loads(specs.to_json(layout.info)),
        }
        with atomic_write(directory / METADATA, replace=False) as file:
            file.write(json.dumps(document).encode())
    declared = read_layout(directory)
    lines = declared.differences(layout) if declared else []
    if lines:
        raise SpecError(
            f"{directory} was recorded with other specs ({'; '.join(lines)})", "Use another folder."
        ).within("EpisodeRecorder")


def _shared(forms: Counter[Form]) -> dict[str, tuple[tuple[int, ...], Any]]:
    """The arrays that all files like the commonest have, in the widest of their dtypes."""
    usual, *others = ({n: (s, d) for n, s, d in form} for form, _ in forms.most_common())
    for other in others:
        common = usual.keys() & other.keys()
        is_alike = bool(common - _RESERVED) and all(
            usual[n][0] == other[n][0] and (usual[n][1].kind in "US") == (other[n][1].kind in "US")
            for n in common
        )
        if is_alike:
            usual = {n: (usual[n][0], np.result_type(usual[n][1], other[n][1])) for n in common}
    return usual


def plain_layout(forms: Counter[Form]) -> Layout:
    """The layout of Dreamer files of these forms. It has no bounds."""
    headers = _shared(forms)

    def leaf(name: str) -> Array:
        shape, dtype = headers[name]
        if dtype.kind in "US":
            return StringArray(shape, str if dtype.kind == "U" else bytes, name)
        return Array(shape, dtype, name)

    keys = sorted(set(headers) - _RESERVED)
    # Only version 1's files have discounts, and a folder may hold both versions.
    paid = [(shape, dtype) for form in forms for name, shape, dtype in form if name == "discount"]
    shape, dtype = paid[0] if paid else ((), np.float32)
    discount = Array(shape, np.result_type(dtype, *(other for _, other in paid)))
    spec = specs.EnvironmentSpec(
        {key: leaf(key) for key in keys},
        leaf("action"),
        leaf("reward"),
        specs.BoundedArray(discount.shape, discount.dtype, 0, 1, "discount"),
    )
    layout = Layout(spec, {}, None)
    layout.is_declared = False
    return layout
