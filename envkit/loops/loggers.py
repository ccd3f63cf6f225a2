"""Loggers: objects with `write(dict)`."""

from __future__ import annotations

import codecs
import csv
import math
import os
import pathlib
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from envkit._arguments import real_number
from envkit._files import atomic_write
from envkit._types import FilePath
from envkit.specs.structure import leaves_with_paths, path_name


class Logger(Protocol):
    """Acme's logger interface."""

    def write(self, data: Mapping[str, Any]) -> None: ...


def _flat(data: Mapping[str, Any]) -> dict[str, Any]:
    """Plain Python values, with nested ones under keys such as `episode_return/arm`."""
    return {
        path_name(path): _plain(leaf)
        for key, value in data.items()
        for path, leaf in leaves_with_paths(value, (key,))
    }


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "dtype") else value


class NoOpLogger:
    """Writes nothing."""

    def write(self, data: Mapping[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass


class TerminalLogger(NoOpLogger):
    """Prints a line for each write, but at most one every `time_delta` seconds.

    >>> TerminalLogger("train").write({"steps": 9, "episode_return": 0.5})
    [train] episode_return = 0.500 | steps = 9
    """

    def __init__(
        self, label: str = "", print_fn: Callable[[str], Any] = print, time_delta: float = 0.0
    ) -> None:
        self._prefix = f"[{label}] " if label else ""
        self._print = print_fn
        self._time_delta = real_number(self, "time_delta", time_delta, 0)
        self._last = -math.inf

    def write(self, data: Mapping[str, Any]) -> None:
        now = time.monotonic()
        if now - self._last < self._time_delta:
            return
        self._last = now
        parts = (
            f"{key} = {value:.3f}" if isinstance(value, float) else f"{key} = {value}"
            for key, value in sorted(_flat(data).items())
        )
        self._print(self._prefix + " | ".join(parts))


class CSVLogger(NoOpLogger):
    """Adds a row to the file at `path` for each write, at once.

    An existing file is continued, never overwritten. A new key adds a column.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = pathlib.Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+", newline="", encoding="utf-8") as file:
            file.seek(0)
            self._columns = next(csv.reader(file), [])
        if self._columns:
            self._columns[0] = self._columns[0].removeprefix("\ufeff")
            self._finish_last_line()

    def write(self, data: Mapping[str, Any]) -> None:
        row = _flat(data)
        new = [key for key in row if key not in self._columns]
        if new:
            self._add_columns(new)
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(row)

    def _finish_last_line(self) -> None:
        with self.path.open("rb+") as file:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\r\n")

    def _add_columns(self, new: list[str]) -> None:
        with atomic_write(self.path) as file, self.path.open(newline="", encoding="utf-8") as old:
            rows, writer = csv.reader(old), csv.writer(codecs.getwriter("utf-8")(file))
            next(rows, None)
            writer.writerow(self._columns + new)
            writer.writerows(row + [""] * len(new) for row in rows)
        self._columns += new
