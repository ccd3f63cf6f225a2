"""Loggers: objects with `write(dict)`."""

from __future__ import annotations

import math
import pathlib
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from envkit._arguments import real_number
from envkit._types import FilePath
from envkit.loops.csv_file import CsvFile
from envkit.specs.structure import leaves_with_paths, path_name


class Logger(Protocol):
    """Acme's logger interface."""

    def write(self, data: Mapping[str, Any]) -> None:
        """Logs one row: `data` maps names to values."""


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
        """Takes one row, as `data` that maps names to values."""

    def close(self) -> None:
        pass


class TerminalLogger(NoOpLogger):
    """Prints a line for each write, but at most one every `time_delta` seconds.

    Each line begins with `label`, if there is one, and is passed to `print_fn`.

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

    An existing file is continued, never overwritten. One that is not UTF-8 CSV with a header is
    refused. A new key adds a column. Several loggers, in any processes, may share a file. Text that
    a spreadsheet would run gets a `'` in front.

    Loggers that share a file take turns by a hidden lock file beside it, such as `.log.csv.lock`.
    An existing file must use commas, its first row must name every column once, and no row may be
    longer than that one. A file that is refused is left as it was.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = pathlib.Path(path)
        self._file = CsvFile(self.path.expanduser().resolve())

    def write(self, data: Mapping[str, Any]) -> None:
        self._file.add(_flat(data))
