"""Notes on an environment's randomness, none of which need be a fault."""

from __future__ import annotations

import contextlib
import itertools
import math
import pickle
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from envkit.testing.checking.running import Run
from envkit.testing.checking.watching import all_layers
from envkit.testing.fake_base import Fake

_CALLS, _EPISODES = 100, 13


def global_states() -> dict[str, Any]:
    return {"np.random": pickle.dumps(np.random.get_state()), "random": random.getstate()}


def global_notes(start: Mapping[str, Any], *ends: Mapping[str, Any]) -> Iterator[str]:
    """`ends` are the `global_states` after each of one or two runs that are the same."""
    for name in start:
        if len(ends) == 1 and start[name] != ends[0][name]:
            verb = "draws from, or seeds,"
        elif len(ends) > 1 and (start[name], ends[0][name]) != (ends[1][name],) * 2:
            verb = "seeds" if ends[0][name] == ends[1][name] else "draws from"
        else:
            continue
        yield (
            f"it {verb} the global generator `{name}`, which it shares with the agent and with "
            "other environments. Give it a generator of its own."
        )


def opening(environment: Any, calls: int, episodes: float = math.inf) -> list[Any]:
    """What the bottom layer gives from a reset, under the same actions each time."""

    def within_episodes(run: Run) -> Any:
        return itertools.takewhile(lambda _: run.episodes < episodes, run.from_a_reset())

    run = Run(environment, 0, fresh=False, checks=False).play(within_episodes, calls)
    return run.ledger.values_of(run.watchers[0].name) if run.watchers else []


def _are_alike(trial: Callable[[int, int], Any], cases: Sequence[int], steps: int) -> bool:
    """Whether `trial(case, calls)` gives the same for each. Most differ at the first call."""
    for calls in (1, min(steps, _CALLS)):
        first = trial(cases[0], calls)
        if not first or any(trial(case, calls) != first for case in cases[1:]):
            return False
    return True


def reseeded(environment: Any, seed: int) -> bool:
    """Reseeds it, if that can be done."""
    with contextlib.suppress(Exception):
        environment.reseed(seed % 2**32)
        return True
    return False


def seed_notes(environment: Any, steps: int, seed: int) -> list[str]:
    """Steps and reseeds it."""
    if _is_fake(environment):
        return []
    notes = []
    if _are_alike(lambda _, calls: opening(environment, calls, 1), range(_EPISODES), steps):
        notes.append(
            "its episodes all begin the same under the same actions. If the task is random, "
            "each reset may be seeding it again."
        )

    def after_reseed(value: int, calls: int) -> Any:
        return reseeded(environment, value) and opening(environment, calls)

    if not reseeded(environment, seed):
        return notes
    if not _are_alike(after_reseed, [seed, seed], steps):
        notes.append(
            "reseed does not fix the run: one seed and the same actions gave other values. "
            "The source ignores the seed, or has a generator that it misses."
        )
    elif _are_alike(after_reseed, range(seed, seed + 3), steps):
        notes.append("reseed changes nothing: three seeds gave the same run.")
    return notes


def factory_notes(build: Callable[[int], Any], steps: int, seed: int) -> list[str]:
    """Builds one at a time, since a process can hold only one of some emulators."""

    def after_build(value: int, calls: int) -> Any:
        with contextlib.closing(build(value % 2**32)) as other:
            return not _is_fake(other) and opening(other, calls)

    if _are_alike(after_build, range(seed, seed + 3), steps):
        return ["the factory's seed changes nothing: three seeds gave the same run."]
    return []


def _is_fake(environment: Any) -> bool:
    """Most fakes are meant to repeat."""
    return isinstance(all_layers(environment)[-1], Fake)
