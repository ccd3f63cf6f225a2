"""Draws batches of fixed-length windows from recorded episodes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from envkit._arguments import optional_seed, reads_switches, whole_number
from envkit._types import FilePath
from envkit.recording.episode import Rows
from envkit.recording.episodes import Episodes, as_episodes, try_episode
from envkit.recording.layout import FLAGS


def _candidates(lengths: list[int], length: int, capacity: int | None) -> list[tuple[int, int]]:
    """Each episode with room for a window, and the first of its rows that may be used."""
    found, left = [], sum(lengths) + 1 if capacity is None else capacity
    for index in reversed(range(len(lengths))):
        if left <= 0:
            break
        first = max(lengths[index] - left, 0)
        left -= lengths[index]
        if lengths[index] + 1 - first >= length:
            found.append((index, first))
    return found[::-1]


@reads_switches
def sample_windows(
    episodes: Episodes | FilePath,
    batch_size: int,
    length: int,
    *,
    seed: int | None = None,
    balance: bool = False,
    capacity: int | None = None,
) -> Iterator[Rows]:
    """An endless iterator of batches, whose arrays have shape `(batch_size, length, ...)`.

    An episode is drawn evenly from those with at least `length` rows, and then a window of it,
    the last one included. Each episode is decompressed once, when it is first drawn, and kept
    within the `memory_bytes` of `load_episodes`, or else in a mapped file.

    Args:
        episodes: A folder, or what `load_episodes` returned.
        batch_size: The windows in a batch.
        length: The rows in a window.
        seed: Fixes the batches.
        balance: Favours the window that holds the episode's end: a start is drawn from every
            row, and one too late for a whole window moves back.
        capacity: Uses only this many of the newest steps.
    """
    name = "sample_windows"
    batch_size = whole_number(name, "batch_size", batch_size, 1, 2**24)
    length = whole_number(name, "length", length)
    capacity = None if capacity is None else whole_number(name, "capacity", capacity)
    opened = as_episodes(episodes)
    candidates = _candidates(opened.lengths, length, capacity)
    if not candidates:
        raise ValueError(
            f"{name}: no episode has {length} rows to draw from; the longest has "
            f"{max(opened.lengths) + 1}. Ask for a shorter length, or a larger capacity."
        )
    rng = np.random.default_rng(optional_seed(name, seed))
    return _batches(opened, candidates, batch_size, length, balance, rng)


def _batches(
    episodes: Episodes,
    candidates: list[tuple[int, int]],
    batch_size: int,
    length: int,
    balance: bool,
    rng: np.random.Generator,
) -> Iterator[Rows]:
    store, layout = episodes._store, episodes._known_layout()
    names = [column.name for column in layout.columns] + list(FLAGS)

    def unpack(index: int, key: str) -> int | None:
        episode = try_episode(episodes, index)
        if episode is None:
            return None
        store.add(key, {name: episode[name] for name in names})
        return episode.length + 1

    while True:
        starts: list[tuple[str, int]] = []
        while len(starts) < batch_size:
            if not candidates:
                raise ValueError(f"Every long enough episode in {episodes.directory} is damaged.")
            choice = int(rng.integers(len(candidates)))
            index, first = candidates[choice]
            key = episodes._entries[index].name
            rows = store.rows(key) or unpack(index, key)
            if rows is None:
                del candidates[choice]
                continue
            last = rows - length
            drawn = rng.integers(first, rows - 1 if balance else last, endpoint=True)
            starts.append((key, min(int(drawn), last)))
        yield Rows(store.windows(starts, length), layout)
