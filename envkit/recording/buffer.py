"""The episodes that a sampler draws from: those it was given, or the newest in a growing folder."""

from __future__ import annotations

import os
import time

import numpy as np

from envkit._types import Indices
from envkit.recording.episodes import Entry, Episodes, try_episode
from envkit.recording.table import Table

# A folder's own time tells of a new file at once on most file systems. For the others, it is
# listed this often in any case.
_SECONDS_BETWEEN_LOOKS = 0.5
# That time moves in ticks, so a file that comes within this many nanoseconds may not move it.
_TICK = 20_000_000


class Buffer:
    """Episodes with their rows in a table. Each is unpacked when it is first drawn.

    Attributes:
        episodes: Those within the capacity, oldest first.
        lengths: The steps of each.
        skipped: The first steps of each that lie outside the capacity.
        starts: The table's row for the first row of each.
        is_cut: Whether a layer above the recorder ended each.
        version: It moves whenever those change.
    """

    table: Table
    # Whether other samplers, or forks, may have unpacked an episode already.
    _shares_table = True

    def __init__(self, episodes: Episodes, capacity: int | None) -> None:
        self.episodes, self._capacity = episodes[:], capacity
        self._starts, self._unpacked = episodes._starts, set[str]()
        self.version = 0
        self._keep(episodes._entries)

    def catch_up(self) -> None:
        """Takes in what has changed since the last batch."""
        if self.episodes._table is not None:
            self.table = self.episodes._table
            self.table.reserve(self.episodes._rows)

    def unpack(self, chosen: Indices) -> bool:
        """Puts those episodes in the table. False if one is damaged, and has now been dropped."""
        if not np.count_nonzero(is_packed := self._is_packed[chosen]):
            return True
        entries = self.episodes._entries
        for index in np.unique(chosen[is_packed]).tolist():
            name, start = entries[index].name, int(self.starts[index])
            if not (self._shares_table and self.table.holds(start, name)):
                if (episode := try_episode(self.episodes, index)) is None:
                    self._keep(entries[:index] + entries[index + 1 :])
                    return False
                self.table.put(start, name, episode)
            self._unpacked.add(name)
            self._is_packed[index] = False
        return True

    def _keep(self, entries: list[Entry]) -> None:
        """Keeps the newest of `entries` that the capacity allows."""
        lengths = np.array([entry.length for entry in entries], np.intp)
        newer = lengths.sum() - np.cumsum(lengths)
        room = lengths if self._capacity is None else self._capacity - newer
        dropped = 0 if self._capacity is None else np.count_nonzero(room <= 0)
        entries, lengths, room = entries[dropped:], lengths[dropped:], room[dropped:]
        names = [entry.name for entry in entries]
        self.starts = self._placed(names, lengths + 1)
        self.episodes._entries, self.lengths = entries, lengths
        self.is_cut = np.array([entry.is_cut for entry in entries], bool)
        self.skipped = np.maximum(lengths - room, 0)
        self._unpacked.intersection_update(names)
        self._is_packed = np.array([name not in self._unpacked for name in names], bool)
        self.version += 1

    def _placed(self, names: list[str], counts: Indices) -> Indices:
        """The table's first row for each of these episodes, which have that many rows."""
        return np.array([self._starts[name] for name in names], np.intp)


class FollowingBuffer(Buffer):
    """Takes in the folder's new files, and gives them the rows of those that it has dropped."""

    _shares_table = False

    def __init__(self, episodes: Episodes, capacity: int | None) -> None:
        episodes._starts, episodes._table = {}, None
        self._seen = {entry.name for entry in episodes._entries}
        self._folder, self._owner = os.fspath(episodes.directory), 0
        self._changed, self._next_look = -1, 0.0
        super().__init__(episodes, capacity)

    def catch_up(self) -> None:
        changed, now = os.stat(self._folder).st_mtime_ns, time.monotonic()
        if changed != self._changed or now >= self._next_look:
            is_settled = abs(time.time_ns() - changed) > _TICK
            self._look()
            self._changed, self._next_look = changed, now + _SECONDS_BETWEEN_LOOKS * is_settled
        if (layout := self.episodes._layout) is not None:
            if self._owner != os.getpid():  # A fork would give the same rows to other episodes.
                self.table, self._owner = Table(layout, self.episodes._budget), os.getpid()
                self._unpacked.clear()
                self._keep(self.episodes._entries)
            self.table.reserve(self._end)

    def _look(self) -> None:
        names = self.episodes._listed()
        if names != self._seen:
            # A damaged file is tried again each time, since Dreamer writes its files in place.
            new = self.episodes._indexed(names - self._seen)
            if new or not names >= self._seen:
                kept = [entry for entry in self.episodes._entries if entry.name in names]
                self._keep(sorted(kept + new))
                self._seen = (self._seen & names) | {entry.name for entry in new}

    def _placed(self, names: list[str], counts: Indices) -> Indices:
        """Episodes keep their rows, and new ones go in the gaps or at the end."""
        starts = np.array([self._starts.get(name, -1) for name in names], np.intp)
        order = np.argsort(starts)[np.count_nonzero(starts < 0) :]
        # Each gap's first row and its end. The last has no end.
        firsts = np.append(0, (starts + counts)[order])
        ends = np.append(starts[order], np.iinfo(np.intp).max)
        firsts, ends = firsts[firsts < ends], ends[firsts < ends]
        for index in np.flatnonzero(starts < 0).tolist():
            gap = np.argmax(ends - firsts >= counts[index])
            starts[index] = firsts[gap]
            firsts[gap] += counts[index]
        self._starts, self._end = dict(zip(names, starts.tolist(), strict=True)), int(firsts[-1])
        return starts
