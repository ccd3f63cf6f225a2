"""Running totals."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from envkit._arguments import reads_switches, real_number


class Counter:
    """Running totals, which several loops and threads may share.

    >>> total = Counter()
    >>> Counter(total, "actor").increment(steps=3), total.get_counts()
    ({'actor_steps': 3}, {'actor_steps': 3})

    Args:
        parent: A counter to pass the counts on to. Its totals are returned with this one's.
        prefix: Names this counter's own counts `PREFIX_name`.
        time_delta: The least number of seconds between two calls of the parent.
        return_only_prefixed: Returns only the counts with the prefix, and leaves it out.
    """

    @reads_switches
    def __init__(
        self,
        parent: Counter | None = None,
        prefix: str = "",
        time_delta: float = 1.0,
        return_only_prefixed: bool = False,
    ) -> None:
        self._parent, self._prefix = parent, f"{prefix}_" if prefix else ""
        self._time_delta = real_number(self, "time_delta", time_delta, finite=False)
        self._only_prefixed = return_only_prefixed
        # The counts that the parent has not had yet, and the totals that it last gave.
        self._counts: dict[str, Any] = {}
        self._cache: dict[str, Any] = {}
        self._synced = -math.inf
        self._lock = threading.RLock()

    def increment(self, **counts: Any) -> dict[str, Any]:
        """Adds to the totals, and returns them all."""
        with self._lock:
            self._counts = _added(self._counts, counts)
            return self.get_counts()

    def get_counts(self) -> dict[str, Any]:
        """The totals."""
        with self._lock:
            own = {self._prefix + key: count for key, count in self._counts.items()}
            now = time.monotonic()
            if self._parent is not None and now - self._synced >= self._time_delta:
                self._cache = self._parent.increment(**own)
                self._counts, own, self._synced = {}, {}, now
            totals = _added(self._cache, own)
        if not self._only_prefixed:
            return totals
        start = self._prefix
        return {key.removeprefix(start): n for key, n in totals.items() if key.startswith(start)}

    def get_steps_key(self) -> str:
        """The key under which the totals have this counter's `steps`."""
        return "steps" if self._only_prefixed else f"{self._prefix}steps"

    def save(self) -> dict[str, dict[str, Any]]:
        """The state, as plain data for a checkpoint."""
        with self._lock:
            return {"counts": dict(self._counts), "cache": dict(self._cache)}

    def restore(self, state: Mapping[str, Mapping[str, Any]]) -> None:
        """Goes back to a `state` that `save` gave."""
        with self._lock:
            self._counts, self._cache = dict(state["counts"]), dict(state["cache"])
            self._synced = -math.inf

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_synced": -math.inf}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


def _added(totals: Mapping[str, Any], counts: Mapping[str, Any]) -> dict[str, Any]:
    return {**totals, **{key: totals.get(key, 0) + count for key, count in counts.items()}}
