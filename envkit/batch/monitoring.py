"""`EpisodeStatisticsWrapper` on a whole batch."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import time
from typing import Any

import numpy as np

from envkit._types import Indices, LeafValue, ValueTree
from envkit.batch.access import only_reads
from envkit.batch.base import BatchEnvironment
from envkit.batch.layer import BatchLayer
from envkit.specs.timesteps import FIRST, LAST
from envkit.wrappers.monitoring import EpisodeStatistics

_OWN = ("episode_return", "episode_length", "finished_episodes", "num_episodes")
History = collections.deque[EpisodeStatistics]


@dataclasses.dataclass
class _Log:
    """All episodes that have finished, and each member's own."""

    episodes: History
    by_member: dict[int, History]
    counts: LeafValue
    started: LeafValue
    finished: LeafValue


class BatchStatistics(BatchLayer):
    """Its attributes cover all members. `get` and `get_info` give each member's own."""

    _counts_episodes = _gives_copies = True

    def __init__(self, inner: BatchEnvironment, model: Any) -> None:
        super().__init__(inner, model)
        columns = (np.zeros(self._size, dtype) for dtype in (np.int64, float, bool))
        episodes = model.finished_episodes.copy()
        history: Any = functools.partial(collections.deque, maxlen=episodes.maxlen)
        self._log = _Log(episodes, collections.defaultdict(history), *columns)

    @property
    def episode_return(self) -> ValueTree:
        _, *totals = self._cells[0].state
        return self._field_rows.rewards.unflatten([total.copy() for total in totals])

    @property
    def episode_length(self) -> LeafValue:
        return self._cells[0].state[0].copy()

    @property
    def finished_episodes(self) -> History:
        return self._log.episodes

    @property
    def num_episodes(self) -> int:
        return int(self._log.counts.sum())

    def _note_boundaries(self, members: Indices, step_type: Any) -> None:
        if len(begun := members[step_type == FIRST]):
            self._log.started[begun], self._log.finished[begun] = time.perf_counter(), False
        self._finish(members[step_type == LAST])

    def _cut(self, members: Indices) -> None:
        self._finish(members[~self._log.finished[members]])
        super()._cut(members)

    def _finish(self, members: Indices) -> None:
        if not len(members):
            return
        log, seconds = self._log, time.perf_counter() - self._log.started[members]
        episodes = [*map(EpisodeStatistics, *self._tallies(members), seconds.tolist())]
        for member, episode in zip(members.tolist(), episodes, strict=True):
            log.by_member[member].append(episode)
        log.episodes.extend(episodes)
        log.finished[members] = True
        log.counts[members] += 1

    def _tallies(self, members: Indices) -> tuple[list[ValueTree], list[int]]:
        """Each one's return so far, and each one's number of steps."""
        steps, *totals = (column[members] for column in self._cells[0].state)
        return self._field_rows.rewards.split(totals, len(members)), steps.tolist()

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = super()._infos(members)
        for place in self._log.finished[members].nonzero()[0].tolist():
            last = self._log.by_member[int(members[place])][-1]
            infos[place] = {**infos[place], "episode": dict(zip("rlt", last, strict=True))}
        return infos

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        if name in _OWN and only_reads(None, arguments):
            histories = (self._log.by_member[member].copy() for member in members.tolist())
            columns = *self._tallies(members), histories, self._log.counts[members].tolist()
            return list(columns[_OWN.index(name)])
        return super()._access(members, name, arguments)

    def _get_state(self) -> Any:
        return super()._get_state(), copy.deepcopy(self._log)

    def _set_state(self, state: Any) -> None:
        super()._set_state(state[0])
        self._log = copy.deepcopy(state[1])
