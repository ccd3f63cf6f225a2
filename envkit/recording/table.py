"""The unpacked rows of many episodes, laid out so that one call gathers a column's."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from envkit._types import Indices
from envkit.recording.layout import FLAGS, Layout
from envkit.recording.scratch import Budget, ScratchFile
from envkit.specs.structure import Constant

# No column can have this name.
_OWNER = "\\owner"
_CHUNK_BYTES = 2**20


class Table(Constant):
    """Columns in memory while all of them fit the budget, and after that, rows in a mapped file.

    The caller gives each episode its rows, so two writers of one episode write the same bytes and
    need no lock. Processes that are forked once the file exists unpack for each other.
    """

    def __init__(self, layout: Layout, budget: Budget) -> None:
        self._arguments, self._budget, self._lock = (layout, budget), budget, threading.Lock()
        fields = [(c.name, c.dtype, c.leaf.shape) for c in layout.columns]
        fields += [(name, np.dtype(bool), ()) for name in FLAGS]
        self.names = [name for name, _, _ in fields]
        # An episode's first row says whose the rows are, once they are all there.
        fields.append((_OWNER, np.dtype(np.int64), ()))
        self._columns = {name: np.zeros((0, *shape), dtype) for name, dtype, shape in fields}
        # Python's strings cannot be mapped, so each process keeps its own.
        self._texts = {c.name: c.leaf.string_type for c in layout.columns if c.dtype.hasobject}
        self._row = np.dtype([item for item in fields if item[0] not in self._texts], align=True)
        self._file: ScratchFile | None = None
        self._size = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, self._arguments

    def fits_in_memory(self, rows: int) -> bool:
        return rows * self._row.itemsize <= self._budget.memory_bytes

    def reserve(self, rows: int) -> None:
        """Makes room for that many rows in all. No other thread may be using those it had."""
        with self._lock:
            if rows <= self._size:
                return
            roomy = max(rows, self._size + self._size // 4)
            if self.fits_in_memory(rows):
                size = min(roomy, self._budget.memory_bytes // self._row.itemsize)
                in_memory: Iterable[str] = self._columns
            else:
                self._map(size := roomy)
                in_memory = self._texts
            for name in in_memory:
                # In place, so that the rows are never in memory twice.
                self._columns[name].resize((size, *self._columns[name].shape[1:]), refcheck=False)
            self._size = size

    def _map(self, size: int) -> None:
        file = self._file or ScratchFile(self._budget)
        if self._file is None:
            self._write(file, 0, self._columns, self._size)
        file.write(size * self._row.itemsize - 1, np.zeros(1, np.uint8))
        rows = file.mapped(self._row)
        self._columns |= {name: rows[name] for name in self._row.names or ()}
        self._file = file

    def _write(self, file: ScratchFile, start: int, arrays: Mapping[str, Any], count: int) -> None:
        step = max(_CHUNK_BYTES // self._row.itemsize, 1)
        for done in range(0, count, step):
            rows = np.zeros(min(step, count - done), self._row)
            for name in arrays.keys() - self._texts.keys():
                rows[name] = arrays[name][done : done + step]
            file.write((start + done) * self._row.itemsize, rows)

    def holds(self, start: int, name: str) -> bool:
        """Whether the episode of that name has been put at `start`."""
        is_shared_in_part = self._file is not None and self._texts
        return not is_shared_in_part and self._columns[_OWNER][start] == hash(name)

    def put(self, start: int, name: str, episode: Mapping[str, Any]) -> None:
        count = len(episode["is_first"])
        for key in self.names if self._file is None else self._texts:
            self._columns[key][start : start + count] = episode[key]
        if self._file is None:
            self._columns[_OWNER][start] = hash(name)
        else:
            self._write(self._file, start, {key: episode[key] for key in self.names}, count)
            offset = start * self._row.itemsize + self._row.fields[_OWNER][1]  # type: ignore[index]
            self._file.write(offset, np.array(hash(name), np.int64))

    def prefetch(self, starts: Indices, length: int) -> None:
        """Says that `length` rows from each start are about to be taken."""
        if self._file is not None:
            self._file.prefetch(starts * self._row.itemsize, length * self._row.itemsize)

    def take(self, name: str, rows: Indices) -> np.ndarray:
        """A new array, with those rows of a column."""
        column = self._columns[name]
        if name in self._texts:
            return column[rows].astype(self._texts[name])
        # `take` is the faster, but would first copy all of a column that has gaps.
        return column.take(rows, 0) if self._file is None else column[rows]
