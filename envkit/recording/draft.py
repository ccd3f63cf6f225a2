"""An episode while it is being recorded."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envkit.recording.episode import Episode
from envkit.recording.layout import FORMAT, Layout


class Draft:
    """Grows each column in place, so that the episode is never in memory twice.

    Ctrl-C may come between any two lines. A row counts only once `progress` says so.

    Attributes:
        progress: The number of whole rows, and whether the last has terminated the episode; None
            if it has not ended it.
        writer: The process that added the last row.
        called: How many of the recorder's callbacks have had the episode.
    """

    def __init__(self, layout: Layout, note: Mapping[str, Any]) -> None:
        self._layout, self._note, self.called = layout, note, 0
        self._columns: list[Any] = [
            [] if c.dtype.hasobject else bytearray() for c in layout.columns
        ]
        self._episode: Episode | None = None
        self.progress: tuple[int, bool | None] = 0, None
        self.writer = os.getpid()

    def add(self, cells: Sequence[Any], terminated: bool | None) -> None:
        """Adds a row. A cell is its value's bytes or, for text, a list with its array."""
        for column, cell in zip(self._columns, cells, strict=True):
            column += cell
        self.writer = os.getpid()
        self.progress = self.progress[0] + 1, terminated

    def cut(self) -> None:
        """Makes the last row a truncation, which a layer above the recorder has decided."""
        self._note = {**self._note, "cut": True}
        self.progress = self.progress[0], False

    def episode(self, directory: Path, run: str) -> Episode:
        """The rows so far, under a name that stays the same if the write is tried again."""
        if self._episode is None:
            count, terminated = self.progress
            arrays = {}
            for column, cells in zip(self._layout.columns, self._columns, strict=True):
                shape = (count, *column.leaf.shape)
                is_text = type(cells) is list
                arrays[column.name] = (
                    np.stack(cells[:count]) if is_text else np.ndarray(shape, column.dtype, cells)
                )
            arrays["is_first"] = np.arange(count) == 0
            arrays["is_last"] = (np.arange(count) == count - 1) & (terminated is not None)
            arrays["is_terminal"] = arrays["is_last"] & bool(terminated)
            now = time.time_ns()
            stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(now // 10**9))
            path = directory / f"{stamp}-{uuid.uuid4().hex}-{count}.npz"
            note = {"format": FORMAT, "run": run, **self._note, "time_ns": now}
            self._episode = Episode(arrays, self._layout, path, note)
        return self._episode
