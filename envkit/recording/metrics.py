"""Dreamer's `metrics.jsonl`."""

from __future__ import annotations

import contextlib
import json
import pathlib

from envkit._arguments import whole_number
from envkit._files import append_line, locked
from envkit._types import FilePath
from envkit.core.returns import by_agent, by_part
from envkit.recording.episode import Episode, layout_of


class MetricsWriter:
    """A callback for `EpisodeRecorder` that adds a line per episode to the file at `path`.

    A line has `step`, `{prefix}/return`, `{prefix}/length` and `episodes`. `step` and `episodes`
    are totals for the `prefix` over the whole file, so they carry on after a restart, and across
    processes. `step` counts `action_repeat` for each recorded step. A reward with several parts
    has `{prefix}/return/{part}` for each. Only agents' parts are added up, as `{prefix}/return`.

    A vector's parts are numbered from 0. The parts count as agents' if each has its own discount,
    or its own named action. Processes that share the file take turns by a hidden lock file beside
    it.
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
        with locked(self.path):
            self._read_on()
            entry = {
                "step": self._step + episode.length * self._action_repeat,
                **self._returns(episode),
                f"{self._prefix}/length": episode.length,
                "episodes": self._episodes + 1,
            }
            append_line(self.path, json.dumps(entry).encode() + b"\n")
            self._read_on()

    def _returns(self, episode: Episode) -> dict[str, float]:
        key, parts = f"{self._prefix}/return", by_part(episode.episode_return)
        returns = {f"{key}/{name}": part for name, part in parts.items() if len(parts) > 1}
        if len(parts) == 1 or by_agent(layout_of(episode).spec, episode.episode_return):
            returns[key] = sum(parts.values())
        return returns

    def _read_on(self) -> None:
        """Takes the totals from the lines that any writer has added."""
        with self.path.open("ab+") as file:
            file.seek(0)
            # A file that has been moved away or emptied begins with another line.
            (head, offset), first = self._read, file.readline()
            file.seek(offset if first == head else 0)
            for line in file:
                self._catch_up(line)
            self._read = first, file.tell()

    def _catch_up(self, line: bytes) -> None:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            if f"{self._prefix}/length" in entry:
                self._step, self._episodes = int(entry["step"]), int(entry["episodes"])
