"""Where simulated episodes begin. Each source gives leaves of shape (members, frames, ...)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from envkit._types import FilePath, Indices, Windows
from envkit.errors import SpecError, UnsupportedError
from envkit.recording.episodes import Episodes, as_episodes, budget_of
from envkit.recording.scratch import concatenated
from envkit.specs.comparison import as_opened, diff
from envkit.specs.rows import Rows
from envkit.specs.sampling import Sampler
from envkit.specs.structure import Constant

_OWNER = "SimulatedEnvironment"
_TRIES = 100


def padded(frames: list[Any], count: int) -> list[Any]:
    """The last `count` frames, with the oldest repeated if there are too few."""
    return [frames[0]] * (count - len(frames)) + frames[-count:]


def require_same(owner: str, field: str, expected: Any, found: Any, whose: str) -> None:
    # Either may be the spec of a stored folder.
    expected = as_opened(expected, found)
    if differences := diff(expected, as_opened(found, expected)):
        problem = f"{whose} has another spec ({'; '.join(differences)})"
        raise SpecError(problem, "Use the same wrappers for both.").within(owner, field)


class Starts:
    """Frames fed by hand. It is also the base of the other sources."""

    def __init__(self, rows: Rows, num_frames: int) -> None:
        self._rows, self._num_frames = rows, num_frames
        self.frames: list[list[Any]] = []
        # The last history given to `start_from`, which serves while there are no frames.
        self.given: list[Any] | None = None

    def draw(self, members: Indices, rng: np.random.Generator) -> list[Any]:
        if not self.frames and self.given is not None:
            return [leaf[members] for leaf in self.given]
        if not self.frames:
            raise ValueError(
                f"{_OWNER}: there is nothing to start from. Pass starts=, or call "
                "add_to_initial_stack(frame) or start_from(history) first."
            )
        columns = zip(*padded(self.frames, self._num_frames), strict=True)
        return [np.stack([frame[members] for frame in column], 1) for column in columns]

    def reseed(self, seed: int) -> None:
        """Only a live environment has a generator of its own."""

    def save(self) -> Any:
        return list(self.frames), self.given

    def load(self, state: Any) -> None:
        self.frames, self.given = list(state[0]), state[1]


class RecordedStarts(Starts, Constant):
    """Windows of recorded episodes, whose observations are kept in memory or in a mapped file."""

    def __init__(
        self, rows: Rows, num_frames: int, source: Episodes | FilePath, windows: Windows
    ) -> None:
        super().__init__(rows, num_frames)
        self._windows = windows
        episodes = as_episodes(source)
        counts: list[int] = []
        self._leaves = concatenated(self._usable(episodes, counts), budget_of(episodes))
        if not counts:
            raise ValueError(
                f"{_OWNER}: no episode in {episodes.directory} has {num_frames} steps. "
                "Lower num_frames, or record longer episodes."
            )
        self._offsets = np.cumsum([0, *counts[:-1]])
        self._choices = np.array(counts) - num_frames + 1

    def _usable(self, episodes: Episodes, counts: list[int]) -> Iterator[list[Any]]:
        """The frames of each episode that a window may hold. Their number is added to `counts`."""
        rows, num_frames = self._rows, self._num_frames
        for episode in episodes:
            # A window never ends on an episode's last frame, from which nothing follows.
            if episode.length >= num_frames:
                try:
                    frames = rows.read(episode.with_spec_dtypes("observation"), episode.length + 1)
                except SpecError as error:
                    problem = f"the episodes in {episodes.directory} differ: {error.problem}"
                    fix = "Record them under the wrappers that the spec has."
                    raise SpecError(problem, fix, error.path) from None
                end = num_frames if self._windows == "first" else episode.length
                counts.append(end)
                yield [leaf[:end].copy() for leaf in rows.flatten(frames)]

    def draw(self, members: Indices, rng: np.random.Generator) -> list[Any]:
        episodes = rng.integers(len(self._offsets), size=len(members))
        firsts = self._offsets[episodes] + rng.integers(self._choices[episodes])
        if self._windows == "mixed":
            firsts[members == 0] = 0
        index = firsts[:, None] + np.arange(self._num_frames)
        return [leaf[index] for leaf in self._leaves]


class LiveStarts(Starts):
    """The first frames of new episodes of a real environment, under random actions."""

    def __init__(self, rows: Rows, num_frames: int, environment: Any) -> None:
        super().__init__(rows, num_frames)
        self._environment = environment
        self._sample = Sampler(environment.action_spec())

    def draw(self, members: Indices, rng: np.random.Generator) -> list[Any]:
        windows = [self._rows.stack(self._window(rng)) for _ in members]
        return [np.stack(column) for column in zip(*windows, strict=True)]

    def _window(self, rng: np.random.Generator) -> list[Any]:
        for _ in range(_TRIES):
            frames = [self._rows.read_one(self._environment.reset().observation)]
            while len(frames) < self._num_frames:
                timestep = self._environment.step(self._sample(rng))
                if timestep.last():
                    break
                frames.append(self._rows.read_one(timestep.observation))
            else:
                return frames
        raise ValueError(
            f"{_OWNER}: {_TRIES} real episodes in a row ended within {self._num_frames} frames. "
            "Lower num_frames."
        )

    def _method(self, name: str) -> Any:
        if not hasattr(self._environment, name):
            raise UnsupportedError(
                f"{_OWNER}: its starts come from {type(self._environment).__name__}, which cannot "
                f"{name}. Start from recorded episodes."
            )
        return getattr(self._environment, name)

    def reseed(self, seed: int) -> None:
        self._method("reseed")(seed)

    def save(self) -> Any:
        return self._method("snapshot")()

    def load(self, state: Any) -> None:
        self._method("restore")(state)
