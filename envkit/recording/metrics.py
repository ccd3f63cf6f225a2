"""Dreamer's `metrics.jsonl`."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib

from envkit._arguments import whole_number
from envkit._files import appending
from envkit._types import FilePath
from envkit.core.returns import by_agent, total
from envkit.recording.episode import Episode, layout_of


class MetricsWriter:
    """A callback for `EpisodeRecorder` that adds a line per episode to a file.

    A line has `step`, `{prefix}/return`, `{prefix}/length` and `episodes`. `step` and `episodes`
    are totals for the prefix over the whole file, so they carry on after a restart, and across
    processes. `step` counts `action_repeat` for each recorded step. With several agents, the
    return is their sum, and `{prefix}/return/{agent}` is each one's own.
    """

    def __init__(self, path: FilePath, prefix: str = "train", action_repeat: int = 1) -> None:
        self.path = pathlib.Path(path).expanduser().resolve()
        if self.path.is_dir():
            self.path /= "metrics.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._prefix = prefix
        self._action_repeat = whole_number(self, "action_repeat", action_repeat)
        self._step = self._episodes = 0
        # The first line of the file, and how far it has been read.
        self._read = b"", 0

    def __call__(self, episode: Episode) -> None:
        with appending(self.path) as file:
            file.seek(0)
            # A file that has been moved away or emptied begins with another line.
            head, offset = self._read
            file.seek(offset if file.readline() == head else 0)
            line = b"\n"
            for line in file:
                self._catch_up(line)
            entry = {
                "step": self._step + episode.length * self._action_repeat,
                f"{self._prefix}/return": total(episode.episode_return),
                f"{self._prefix}/length": episode.length,
                "episodes": self._episodes + 1,
            }
            for agent, part in by_agent(layout_of(episode).spec, episode.episode_return).items():
                entry[f"{self._prefix}/return/{agent}"] = part
            # A killed writer may have left half a line.
            text = json.dumps(entry).encode()
            file.write(b"\n" * (not line.endswith(b"\n")) + text + b"\n")
            file.flush()
            self._catch_up(text)
            end = file.seek(0, os.SEEK_END)
            file.seek(0)
            self._read = file.readline(), end

    def _catch_up(self, line: bytes) -> None:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            if f"{self._prefix}/return" in entry:
                self._step, self._episodes = int(entry["step"]), int(entry["episodes"])
