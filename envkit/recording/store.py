"""Keeps unpacked episodes, so that each is decompressed once."""

from __future__ import annotations

import contextlib
import json
import math
import mmap
import os
import struct
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from envkit.recording.scratch import Budget, ScratchFile, prefetch
from envkit.specs.structure import Constant

if sys.platform != "win32":
    import fcntl

# A record in the file is these two sizes, then JSON that describes its arrays, then their bytes.
_SIZES = struct.Struct("QQ")


class _Place(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int


class Store(Constant):
    """Arrays by episode: in memory until the budget is spent, and from then on in one file.

    Threads may share it. So may processes forked after `open_file`: each finds in the file what
    the others have added.
    """

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._room = budget.memory_bytes
        self._in_memory: dict[str, dict[str, np.ndarray]] = {}
        self._in_file: dict[str, dict[str, _Place]] = {}
        self._file: ScratchFile | None = None
        self._end = 0
        # By process, since a fork may copy a lock that another thread holds.
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.budget,)

    def open_file(self) -> ScratchFile:
        if self._file is None:
            # The lock has its own file: closing any map of a file would release a lock on it.
            self._lock_file = ScratchFile(self.budget)
            self._file = ScratchFile(self.budget)
        return self._file

    def rows(self, key: str) -> int | None:
        """The episode's number of rows, or None if it is not kept."""
        if key in self._in_memory:
            return len(self._in_memory[key]["is_first"])
        if key not in self._in_file:
            with self._thread_lock():
                if self._file is not None:
                    with self._process_lock():
                        self._catch_up(self._file)
        return self._in_file[key]["is_first"].shape[0] if key in self._in_file else None

    def windows(self, starts: list[tuple[str, int]], length: int) -> dict[str, np.ndarray]:
        """New arrays, with `length` rows from each start in a kept episode."""
        data = b"" if self._file is None else self._file.mapped(self._end)
        views = [self._window(data, key, start, length) for key, start in starts]
        return {name: np.stack([view[name] for view in views]) for name in views[0]}

    def _window(self, data: Any, key: str, start: int, length: int) -> dict[str, np.ndarray]:
        if key in self._in_memory:
            return {name: x[start : start + length] for name, x in self._in_memory[key].items()}
        views = {}
        for name, (shape, dtype, offset) in self._in_file[key].items():
            views[name] = view = np.ndarray(shape, dtype, data, offset)[start : start + length]
            if view.nbytes > mmap.PAGESIZE:
                prefetch(data, offset + start * view.strides[0], view.nbytes)
        return views

    def add(self, key: str, arrays: dict[str, np.ndarray]) -> None:
        size = sum(array.nbytes for array in arrays.values())
        with self._thread_lock():
            if key in self._in_memory:
                return
            if size <= self._room:
                self._room -= size
                self._in_memory[key] = {n: np.ascontiguousarray(x) for n, x in arrays.items()}
                return
            file = self.open_file()
            with self._process_lock():
                self._catch_up(file)
                if key not in self._in_file:
                    forms = [(name, x.shape, x.dtype.str) for name, x in arrays.items()]
                    text = json.dumps([key, forms]).encode()
                    head = np.frombuffer(_SIZES.pack(len(text), size) + text, np.uint8)
                    file.write(self._end, [head, *arrays.values()])
                    self._catch_up(file)

    def _catch_up(self, scratch: ScratchFile) -> None:
        """Notes the records added since the last look."""
        size = scratch.size
        while self._end + _SIZES.size <= size:
            scratch.file.seek(self._end)
            text_size, data_size = _SIZES.unpack(scratch.file.read(_SIZES.size))
            offset = self._end + _SIZES.size + text_size
            if offset + data_size > size:
                return  # Its writer was stopped. The next one writes over it.
            key, forms = json.loads(scratch.file.read(text_size))
            places = {}
            for name, shape, dtype in forms:
                places[sys.intern(name)] = place = _Place(tuple(shape), np.dtype(dtype), offset)
                offset += math.prod(shape) * place.dtype.itemsize
            # In this order: a thread that sees the key maps up to the end.
            self._end = offset
            self._in_file[key] = places

    def _thread_lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    @contextlib.contextmanager
    def _process_lock(self) -> Iterator[None]:
        """A lock that the system releases if its holder is killed. Windows has no forks."""
        with contextlib.ExitStack() as stack:
            if sys.platform != "win32":
                stack.callback(fcntl.lockf, self._lock_file.file, fcntl.LOCK_UN)
                fcntl.lockf(self._lock_file.file, fcntl.LOCK_EX)
            yield
