"""Arrays too large for memory, in a mapped file that has no name and so ends with its process."""

from __future__ import annotations

import mmap
import os
import pathlib
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class Budget(NamedTuple):
    """How much unpacked data may stay in memory, and the folder for the rest."""

    memory_bytes: int
    directory: pathlib.Path | None

    def folder(self) -> str:
        if self.directory is not None:
            return str(self.directory)
        # /tmp is often memory itself.
        on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
        return "/var/tmp" if on_disk else tempfile.gettempdir()


class ScratchFile:
    """A file that only grows. Threads and forked processes may write to it at once."""

    def __init__(self, budget: Budget) -> None:
        self._folder, self._lock = budget.folder(), threading.Lock()
        self._map: Any = None
        try:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._no_room(error) from None
        weakref.finalize(self, self._file.close)

    def _no_room(self, error: OSError) -> OSError:
        return OSError(
            error.errno,
            f"Episodes cannot be unpacked in {self._folder}: {error.strerror}. Give another "
            "scratch_directory, or more memory_bytes.",
        )

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def write(self, offset: int, array: np.ndarray) -> None:
        """Not through the map, where a full disk is SIGBUS."""
        left = array.reshape(-1).view(np.uint8).data
        try:
            while left:
                count = self._write_some(offset, left)
                left, offset = left[count:], offset + count
        except OSError as error:
            raise self._no_room(error) from None

    def _write_some(self, offset: int, data: memoryview) -> int:
        if sys.platform != "win32":
            return os.pwrite(self._file.fileno(), data, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.write(data)

    def mapped(self, row: np.dtype[Any]) -> np.ndarray:
        """The whole file as rows, for reading. They hold a file descriptor while they live."""
        self._map = mmap.mmap(self._file.fileno(), self.size, access=mmap.ACCESS_READ)
        if sys.platform != "win32":
            # Or each page that is not cached is read with up to megabytes around it.
            self._map.madvise(mmap.MADV_RANDOM)
        return np.frombuffer(self._map, row)

    def prefetch(self, offsets: np.ndarray, size: int) -> None:
        """Starts a read of each range that is not cached, so that a batch's reads overlap."""
        if sys.platform != "win32" and size > mmap.PAGESIZE:
            for offset in offsets.tolist():
                before = offset % mmap.PAGESIZE
                self._map.madvise(mmap.MADV_WILLNEED, offset - before, size + before)


def concatenated(parts: Iterable[list[np.ndarray]], budget: Budget) -> list[np.ndarray]:
    """Joins the parts' first arrays, their second, and so on. Past the budget, they are mapped."""
    held: list[dict[str, np.ndarray]] = []
    scratch, row, size, count = None, np.dtype([]), 0, 0
    for part in parts:
        held.append({str(place): array for place, array in enumerate(part)})
        size += sum(array.nbytes for array in part)
        if 2 * size <= budget.memory_bytes:  # Joining them in memory holds them twice.
            continue
        if scratch is None:
            scratch = ScratchFile(budget)
            # Python's strings cannot be mapped.
            fields = [(n, x.dtype, x.shape[1:]) for n, x in held[0].items() if x.dtype != object]
            row = np.dtype(fields, align=True)
        for arrays in held[count:]:
            if row.itemsize:
                scratch.write(scratch.size, _moved_to_rows(arrays, row))
        count = len(held)
    joined: dict[str, Any] = {n: np.concatenate([x[n] for x in held]) for x in held[:1] for n in x}
    if scratch is not None and row.itemsize:
        table = scratch.mapped(row)
        joined.update({name: table[name] for name in row.names or ()})
    return [joined[name] for name in sorted(joined, key=int)]


def _moved_to_rows(arrays: dict[str, np.ndarray], row: np.dtype[Any]) -> np.ndarray:
    table = np.zeros(len(arrays["0"]), row)
    for name in row.names or ():
        table[name] = arrays.pop(name)
    return table
