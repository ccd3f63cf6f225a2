"""`EpisodeStatisticsWrapper` on a whole batch."""

from __future__ import annotations

import collections
import copy
import dataclasses
import time
from typing import Any

import numpy as np

from envkit._types import Indices, LeafValue, Mask, TimeStep, ValueTree
from envkit.batch.access import only_reads
from envkit.batch.layer import ModelledBatch
from envkit.batch.protocol import BatchProtocol
from envkit.specs.step_types import FIRST, LAST
from envkit.wrappers.monitoring import EpisodeStatistics

_OWN = ("episode_return", "episode_length", "finished_episodes", "num_episodes")


@dataclasses.dataclass
class _Tally:
    totals: list[LeafValue]
    steps: LeafValue
    started: LeafValue
    finished: LeafValue
    counts: LeafValue
    by_member: dict[int, collections.deque[EpisodeStatistics]]
    episodes: collections.deque[EpisodeStatistics]


class BatchStatistics(ModelledBatch):
    """Its attributes cover all members. `get` and `get_info` give each member's own."""

    def __init__(self, inner: BatchProtocol, model: Any) -> None:
        super().__init__(inner, model)
        size, self._rewards = self._size, self._field_rows.rewards
        self._tally = _Tally(
            totals=[np.zeros((size, *leaf.shape)) for leaf in self._rewards.structure.leaves],
            steps=np.zeros(size, np.int64),
            started=np.zeros(size),
            finished=np.zeros(size, bool),
            counts=np.zeros(size, np.int64),
            by_member={},
            episodes=model.finished_episodes.copy(),
        )

    @property
    def episode_return(self) -> ValueTree:
        return self._rewards.unflatten([total.copy() for total in self._tally.totals])

    @property
    def episode_length(self) -> LeafValue:
        return self._tally.steps.copy()

    @property
    def finished_episodes(self) -> collections.deque[EpisodeStatistics]:
        return self._tally.episodes

    @property
    def num_episodes(self) -> int:
        return int(self._tally.counts.sum())

    def _begin(self, rows: Any) -> None:
        tally = self._tally
        for column in (*tally.totals, tally.steps, tally.finished):
            column[rows] = 0
        tally.started[rows] = time.perf_counter()

    def _reset(self, members: Indices) -> ValueTree:
        observation = self._inner.reset(members).observation
        self._begin(members)
        return observation

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        timestep, tally = self._inner.receive(), self._tally
        for total, reward in zip(tally.totals, self._rewards.flatten(timestep.reward), strict=True):
            total += reward
        tally.steps += 1
        self._begin(timestep.step_type == FIRST)
        tally.finished = timestep.step_type == LAST
        tally.counts += tally.finished
        for member in np.flatnonzero(tally.finished).tolist():
            total, steps, history, _ = self._of_member(member)
            seconds = time.perf_counter() - float(tally.started[member])
            history.append(EpisodeStatistics(total, steps, seconds))
            tally.episodes.append(history[-1])
        return timestep

    def _of_member(self, member: int) -> tuple[Any, int, collections.deque[EpisodeStatistics], int]:
        """The attributes in `_OWN`, as the member's own wrapper would have them."""
        tally = self._tally
        total = self._rewards.unflatten([column[member].copy() for column in tally.totals])
        history = tally.by_member.setdefault(
            member, collections.deque(maxlen=tally.episodes.maxlen)
        )
        return total, int(tally.steps[member]), history, int(tally.counts[member])

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = super()._infos(members)
        for place in np.flatnonzero(self._tally.finished[members]):
            last = self._tally.by_member[int(members[place])][-1]
            infos[place] = {**infos[place], "episode": dict(zip("rlt", last, strict=True))}
        return infos

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        if name in _OWN and only_reads(None, arguments):
            return [copy.copy(self._of_member(i)[_OWN.index(name)]) for i in members.tolist()]
        return super()._access(members, name, arguments)

    def _get_state(self) -> Any:
        return self._inner.snapshot(), copy.deepcopy(self._tally)

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state[0])
        self._tally = copy.deepcopy(state[1])
