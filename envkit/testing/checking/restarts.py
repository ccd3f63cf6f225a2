"""Notices a source that restarts on the same step, so that LAST shows the next episode."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envkit._types import LeafValue, TimeStep
from envkit.core.walking import walk
from envkit.specs.structure import leaves_with_paths
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.value_faults import Fault

# Where Gymnasium, gymnax and Stable-Baselines3 put the true last observation.
_FINAL = ("final_observation", "final_obs", "terminal_observation")
_FIX = "Return the episode's own last observation, and restart on the next step."
_MOST_EPISODES = 50


def _vector(value: Any) -> LeafValue:
    leaves = (np.asarray(leaf) for _, leaf in leaves_with_paths(value))
    parts = [leaf.ravel() for leaf in leaves if leaf.dtype.kind in "biuf"]
    with np.errstate(all="ignore"):
        vector = np.concatenate([*parts, []]).astype(np.float32)
    vector[~np.isfinite(vector)] = 0
    return vector


class Restarts:
    """Is given each timestep of one environment. `info` gives the info that goes with it."""

    def __init__(self, name: str, info: Callable[[], Any], ledger: Ledger, source: Any) -> None:
        self._name, self._ledger = name, ledger
        # Gymnasium's observation wrappers leave the info as it was, so it proves nothing there.
        is_changed = any(
            inspect.isfunction(getattr(type(layer), method, None))
            for layer in walk(source)
            for method in ("observation", "observations")
            if "env" in getattr(layer, "__dict__", ())
        )
        self._info: Callable[[], Any] = dict if is_changed else info
        self._previous: Any = None
        self._moves: list[float] = []
        self._firsts: list[LeafValue] = []
        # The last two observations of each episode.
        self._ends: list[tuple[LeafValue, LeafValue]] = []
        self._is_settled = False

    def __call__(self, timestep: TimeStep) -> None:
        with contextlib.suppress(Exception):  # Values that are malformed are reported elsewhere.
            previous, now = self._previous, _vector(timestep.observation)
            self._previous = now
            if timestep.first():
                self._firsts = [*self._firsts[-_MOST_EPISODES:], now]
            elif not timestep.last():
                self._moves.append(_distance(now, previous))
            else:
                self._ends = [*self._ends[-_MOST_EPISODES:], (previous, now)]
                self._ask_info(previous, now)

    def _ask_info(self, previous: LeafValue, last: LeafValue) -> None:
        info = self._info()
        for key in _FINAL if isinstance(info, Mapping) else ():
            if info.get(key) is not None and (true := _vector(info[key])).shape == last.shape:
                self._is_settled = True
                if not np.allclose(true, last, 1e-3, 1e-6):
                    self._report(f"info[{key!r}] is another")
                return
        # brax keeps the observation that it goes back to.
        first = _vector(info.get("first_obs", ()))
        if (
            first.size
            and np.array_equal(first, last)
            and _distance(last, previous) > max(self._moves)
        ):
            self._is_settled = True
            self._report("it is info['first_obs']")

    def _report(self, proof: str) -> None:
        message = f"LAST carries the next episode's first observation: {proof}. {_FIX}"
        self._ledger.add(self._name, Fault("same-step-restart", "observation", message))

    def note(self) -> str | None:
        """A warning, if nearly every episode ends in a leap back to where episodes begin."""
        if self._is_settled or len(self._ends) < 2 or not self._moves or not self._firsts:
            return None
        with contextlib.suppress(ValueError):
            low, high = np.min(self._firsts, 0), np.max(self._firsts, 0)
            margin = (high - low) * 4 / len(self._firsts)

            def is_start(observation: LeafValue) -> bool:
                return bool(((observation >= low - margin) & (observation <= high + margin)).all())

            usual, largest = 1.5 * np.median(self._moves), max(self._moves)
            leaps = [
                is_start(last)
                and _distance(last, before) > (largest if is_start(before) else usual)
                for before, last in self._ends
            ]
            if np.mean(leaps) >= 0.7:
                return (
                    f"{self._name}: LAST's observation looks like an episode's first, as if it "
                    f"restarted on the same step. If it does: {_FIX}"
                )
        return None


def _distance(first: LeafValue, second: LeafValue) -> float:
    # Not `linalg.norm`: on an image it wakes BLAS's threads, which then spin.
    gaps = first.astype(float) - second
    return math.sqrt(np.square(gaps, out=gaps).sum())
