"""`EpisodeStatisticsWrapper` on a whole batch."""

from __future__ import annotations

import collections
import copy
import dataclasses
import time
from typing import Any

import numpy as np

from envkit._types import Indices, LeafValue, ValueTree
from envkit.batch.access import only_reads
from envkit.batch.base import BatchEnvironment
from envkit.batch.layer import BatchLayer
from envkit.specs.step_types import FIRST, LAST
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
        self._log = _Log(model.finished_episodes.copy(), {}, *columns)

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
        begun = members[step_type == FIRST]
        self._log.started[begun], self._log.finished[begun] = time.perf_counter(), False
        self._finish(members[step_type == LAST])

    def _cut(self, members: Indices) -> None:
        self._finish(members[~self._log.finished[members]])
        super()._cut(members)

    def _finish(self, members: Indices) -> None:
        log = self._log
        for member in members.tolist():
            total, steps, history, count = self._of_member(member)
            seconds = time.perf_counter() - float(log.started[member])
            history.append(EpisodeStatistics(total, steps, seconds))
            log.episodes.append(history[-1])
            log.finished[member], log.counts[member] = True, count + 1

    def _of_member(self, member: int) -> tuple[Any, int, History, int]:
        """The attributes in `_OWN`, as the member's own wrapper would have them."""
        log, (steps, *totals) = self._log, self._cells[0].state
        total = self._field_rows.rewards.unflatten([column[member].copy() for column in totals])
        history = log.by_member.setdefault(member, collections.deque(maxlen=log.episodes.maxlen))
        return total, int(steps[member]), history, int(log.counts[member])

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = super()._infos(members)
        for place in np.flatnonzero(self._log.finished[members]):
            last = self._log.by_member[int(members[place])][-1]
            infos[place] = {**infos[place], "episode": dict(zip("rlt", last, strict=True))}
        return infos

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        if name in _OWN and only_reads(None, arguments):
            return [copy.copy(self._of_member(i)[_OWN.index(name)]) for i in members.tolist()]
        return super()._access(members, name, arguments)

    def _get_state(self) -> Any:
        return super()._get_state(), copy.deepcopy(self._log)

    def _set_state(self, state: Any) -> None:
        super()._set_state(state[0])
        self._log = copy.deepcopy(state[1])
