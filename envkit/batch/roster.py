"""Where each member of a batch stands, and the rows that wait for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._types import Indices, LeafValue, Mask, Members

_NOBODY = np.zeros(0, np.intp)


class Roster:
    """A batch shares its roster with every layer that wraps it.

    Attributes:
        everyone: All the indices. This very array stands for the whole batch, which needs no
            picking of rows.
        ended: The members whose next step starts an episode.
        under_way: Those that have been sent and not received, in the order of sending.
    """

    def __init__(self, size: int) -> None:
        self.everyone: Indices = np.arange(size)
        self.ended: Mask = np.ones(size, bool)
        self.under_way: Indices = _NOBODY

    def indices(self, method: str, members: Members | None, argument: str = "members") -> Indices:
        if members is None or members is self.everyone:
            return self.everyone
        chosen, size = np.asarray(members), len(self.everyone)
        chosen = chosen if chosen.ndim else chosen[None]
        if chosen.dtype.kind == "b" and chosen.shape == (size,):
            return self.named(chosen.nonzero()[0])
        if chosen.shape == (0,):
            return _NOBODY
        if chosen.ndim == 1 and chosen.dtype.kind in "iu":
            distinct = set(chosen.tolist())
            if len(distinct) == len(chosen) and min(distinct) >= 0 and max(distinct) < size:
                return self.named(chosen.astype(np.intp))
        raise ValueError(
            f"{method}: {argument} must be distinct indices from 0 to {size - 1}, or a mask of "
            f"{size} bools, got {members!r:.80}."
        )

    def at_rest(self, method: str, members: Members | None) -> Indices:
        """The indices of `members`, unless one of them is under way."""
        chosen = self.indices(method, members)
        if len(self.under_way) and len(busy := chosen[self._mask(self.under_way)[chosen]]):
            raise RuntimeError(
                f"{method}: a step is under way for member {busy[0]}. Call receive() first."
            )
        return chosen

    def rows(self, members: Indices) -> Any:
        """What picks these members from an array, the quickest way."""
        return ... if members is self.everyone else members

    def begin(self, members: Indices) -> None:
        others = self.under_way
        self.under_way = self.named(np.concatenate([others, members])) if len(others) else members

    def finish(self, members: Indices, last: Mask) -> None:
        if members is self.everyone:
            self.ended, self.under_way = last, _NOBODY
        else:
            self.ended[members] = last
            self.under_way = self.under_way[~self._mask(members)[self.under_way]]

    def abandon(self) -> None:
        self.ended[:], self.under_way = True, _NOBODY

    def _mask(self, members: Indices) -> Mask:
        mask = np.zeros(len(self.everyone), bool)
        mask[members] = True
        return mask

    def named(self, chosen: Indices) -> Indices:
        """`chosen`, or `everyone` itself if it has the same indices."""
        return self.everyone if chosen.tobytes() == self.everyone.tobytes() else chosen


class Shelf:
    """Keeps a row of some columns for each member. A whole batch's pass through uncopied."""

    def __init__(self, roster: Roster) -> None:
        self._everyone, self._columns = roster.everyone, list[LeafValue]()

    def put(self, members: Any, columns: Sequence[LeafValue]) -> None:
        """`members` is indices, or a slice. The columns of all members become the shelf's own."""
        if members is self._everyone:
            self._columns = list(columns)
            return
        if not self._columns:
            size = len(self._everyone)
            self._columns = [np.empty((size, *x.shape[1:]), x.dtype) for x in columns]
        for own, column in zip(self._columns, columns, strict=True):
            own[members] = column

    def take(self, members: Any) -> list[LeafValue]:
        if members is self._everyone:
            columns, self._columns = self._columns, []
            return columns
        return [column[members] for column in self._columns]
