"""Draws batches of windows, or of n-step transitions, from recorded episodes."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import numpy as np

from envkit._arguments import optional_seed, reads_switches, real_number, whole_number
from envkit._types import FilePath, Indices, LeafValue
from envkit.recording.buffer import Buffer, FollowingBuffer
from envkit.recording.episode import Rows
from envkit.recording.episodes import Episodes, NoEpisodesError, as_episodes, load_episodes
from envkit.recording.layout import FIELDS, Layout
from envkit.recording.replaying import Replayable, replay_of
from envkit.recording.transitions import MAX_STEPS, NStepTransitions, Transition

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Batch = TypeVar("_Batch")


class _Loading(TypedDict, total=False):
    strict: bool
    max_bytes: int
    memory_bytes: int
    scratch_directory: FilePath | None


@reads_switches
def sample_windows(
    episodes: Episodes | FilePath,
    batch_size: int,
    length: int,
    *,
    pipeline: Replayable | None = None,
    seed: int | None = None,
    balance: bool = False,
    capacity: int | None = None,
    **loading: Unpack[_Loading],
) -> Iterator[Rows]:
    """An endless iterator of batches, whose arrays have shape `(batch_size, length, ...)`.

    An episode is drawn evenly from those with at least `length` rows, and then a window of it,
    the last one included. While a folder has no such episode, `next` raises `NoEpisodesError`,
    and may be called again later.

    With a pipeline, noise is new in each batch, and a normaliser keeps the statistics that it had
    when you took the pipeline. A layer that loses the agent's action is refused, as in
    `Pipeline.replay`. So is one that may look back to the episode's start, such as
    `DelayedRewardWrapper`, and a `Stateful` of your own until you set its `looks_back`, the number
    of earlier steps that it needs.

    Args:
        episodes: A folder, which is followed as it grows; or what `load_episodes` returned.
        batch_size: The windows in a batch.
        length: The rows in a window.
        pipeline: A `Pipeline`, through which the rows come as the agent saw them.
        seed: Fixes the batches.
        balance: Favours the window that holds the episode's end: a start is drawn from every
            row, and one too late for a whole window moves back.
        capacity: Uses only this many of the newest steps. No file is deleted.
        **loading: For a folder, the options of `load_episodes`.
    """
    sampler = _Windows("sample_windows", batch_size, pipeline, seed)
    sampler.length, sampler.balance = whole_number(sampler.name, "length", length), balance
    return sampler.opened(episodes, capacity, loading)


def sample_transitions(
    episodes: Episodes | FilePath,
    batch_size: int,
    n: int = 1,
    discount: float = 0.99,
    *,
    pipeline: Replayable | None = None,
    seed: int | None = None,
    capacity: int | None = None,
    **loading: Unpack[_Loading],
) -> Iterator[Transition]:
    """An endless iterator of batches of `NStepTransitions`' transitions, drawn evenly over steps.

    While a folder has no episode, `next` raises `NoEpisodesError`, and may be called later.

    Args:
        episodes: A folder, which is followed as it grows; or what `load_episodes` returned.
        batch_size: The transitions in a batch.
        n: The most steps in a transition.
        discount: The agent's own discount.
        pipeline: A `Pipeline`, through which the steps come as the agent saw them. The limits
            of `sample_windows` apply.
        seed: Fixes the batches.
        capacity: Uses only this many of the newest steps. No file is deleted.
        **loading: For a folder, the options of `load_episodes`.
    """
    sampler = _Transitions("sample_transitions", batch_size, pipeline, seed)
    sampler.n = whole_number(sampler.name, "n", n, 1, MAX_STEPS)
    sampler.discount = real_number(sampler.name, "discount", discount, 0, 1)
    return sampler.opened(episodes, capacity, loading)


class _Sampler(Iterator[_Batch]):
    """Keeps up with a buffer. A subclass says where a batch's items begin, and makes them."""

    def __init__(self, name: str, batch_size: int, pipeline: Any, seed: int | None) -> None:
        self.name, self._size = name, whole_number(name, "batch_size", batch_size, 1, 2**24)
        self._replay = None if pipeline is None else replay_of(pipeline, name)
        self._seed, self._pid, self._lock = optional_seed(name, seed), os.getpid(), threading.Lock()
        self._rng = np.random.default_rng(self._seed)
        self._version = 0
        self._layout: Any = None

    def opened(self, source: Episodes | FilePath, capacity: int | None, loading: Any) -> Any:
        capacity = None if capacity is None else whole_number(self.name, "capacity", capacity)
        if not isinstance(source, Episodes):
            self._buffer: Buffer = FollowingBuffer(load_episodes(source, **loading), capacity)
        elif loading:
            raise TypeError(f"{self.name}: give {min(loading)} to load_episodes, or give a folder.")
        else:
            self._buffer = Buffer(as_episodes(source), capacity)
            self._update()
        if self._replay:
            self._replay.require_windows_of(self.name, self._buffer.episodes.directory)
        if self._buffer.episodes._layout:
            self._meet(self._buffer.episodes._layout)
        return self

    def __next__(self) -> _Batch:
        buffer = self._buffer
        with self._lock:
            if self._seed is None and self._pid != os.getpid():  # Forks must not draw alike.
                self._rng, self._pid = np.random.default_rng(), os.getpid()
            buffer.catch_up()
            while True:
                if self._version != buffer.version:
                    self._update()
                chosen, times = self._draw()
                if buffer.unpack(chosen):
                    return self._batch(chosen, times)

    def _update(self) -> None:
        episodes = as_episodes(self._buffer.episodes)
        if self._layout is None:
            self._meet(episodes._known_layout())
        lengths = self._buffer.lengths
        self._lengths = np.minimum(lengths, self._replay.step_limit) if self._replay else lengths
        self._weigh(self._lengths, self._buffer.skipped)
        self._version = self._buffer.version

    def _meet(self, stored: Layout) -> None:
        """Learns the folder's layout, which an empty one does not have yet."""
        self._layout = self._replay.layout_for(stored) if self._replay else stored
        self._stored = stored

    def _rows(self, chosen: Indices, times: Indices, length: int) -> dict[str, Any]:
        """The arrays of a window from each time. Past its episode's end, the last row repeats."""
        table, starts, replay = self._buffer.table, self._buffer.starts[chosen], self._replay
        if replay is None:
            table.prefetch(starts := starts + times, length)
            rows = starts[:, None] + np.arange(length)
            return {name: table.take(name, rows) for name in table.names}
        lengths = self._lengths[chosen][:, None]
        times = np.minimum(times[:, None] + np.arange(-replay.looks_back, length), lengths)
        rows = starts[:, None] + np.maximum(times, 0)
        table.prefetch(rows[:, 0], rows.shape[1])
        arrays = {name: table.take(name, rows) for name in table.names}
        arrays |= {
            column.name: column.widened(arrays[column.name]) for column in self._stored.columns
        }
        seed = int(self._rng.integers(2**32))
        return replay.windows(
            Rows(arrays, self._stored), times, lengths, self._buffer.is_cut[chosen, None], seed
        )

    def _weigh(self, lengths: Indices, skipped: Indices) -> None:
        """Prepares to draw from episodes of these steps, less their first `skipped` ones."""
        raise NotImplementedError

    def _draw(self) -> tuple[Indices, Indices]:
        """For each item, its episode and its first row in that."""
        raise NotImplementedError

    def _batch(self, chosen: Indices, times: Indices) -> _Batch:
        raise NotImplementedError


class _Windows(_Sampler[Rows]):
    length: int
    balance: bool

    def _weigh(self, lengths: Indices, skipped: Indices) -> None:
        latest = lengths + 1 - self.length
        if not len(usable := np.flatnonzero(latest >= skipped)):
            raise NoEpisodesError(
                f"{self.name}: no episode has {self.length} rows to draw from; the longest has "
                f"{(lengths - skipped).max() + 1}. Ask for a shorter length, or a larger capacity."
            )
        choices = (lengths if self.balance else latest) + 1 - skipped
        self._usable = np.stack([usable, skipped[usable], choices[usable], latest[usable]])

    def _draw(self) -> tuple[Indices, Indices]:
        which, where = self._rng.random((2, self._size))
        places = (which * self._usable.shape[1]).astype(np.intp)
        chosen, earliest, choices, latest = self._usable.take(places, 1)
        return chosen, np.minimum(earliest + (where * choices).astype(np.intp), latest)

    def _batch(self, chosen: Indices, times: Indices) -> Rows:
        return Rows(self._rows(chosen, times, self.length), self._layout)


class _Transitions(_Sampler[Transition]):
    n: int
    discount: float

    def _meet(self, stored: Layout) -> None:
        super()._meet(stored)
        self._steps = NStepTransitions(self._layout.spec, self.n, self.discount)
        self._columns = [self._layout.by_field[field] for field in FIELDS]

    def _weigh(self, lengths: Indices, skipped: Indices) -> None:
        self._totals = np.cumsum(np.maximum(lengths - skipped, 0))
        if not self._totals[-1]:
            raise NoEpisodesError(f"{self.name}: no episode has a step to draw. Record more.")

    def _draw(self) -> tuple[Indices, Indices]:
        steps = (self._rng.random(self._size) * self._totals[-1]).astype(np.intp)
        chosen = self._totals.searchsorted(steps, "right")
        return chosen, steps - self._totals[chosen] + self._lengths[chosen]

    def _batch(self, chosen: Indices, times: Indices) -> Transition:
        spans = np.minimum(self._lengths[chosen] - times, self.n)
        if self._replay:
            arrays, items = self._rows(chosen, times, spans.max() + 1), np.arange(self._size)

            def seen(field: int, rows: Indices) -> list[LeafValue]:
                return [arrays[column.name][items, rows] for column in self._columns[field]]

            return self._steps._between(seen, np.zeros_like(spans), spans)
        table, starts = self._buffer.table, self._buffer.starts[chosen] + times
        table.prefetch(starts, self.n + 1)

        def stored(field: int, rows: Indices) -> list[LeafValue]:
            return [
                column.widened(table.take(column.name, rows)) for column in self._columns[field]
            ]

        return self._steps._between(stored, starts, starts + spans)
