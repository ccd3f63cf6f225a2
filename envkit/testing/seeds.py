"""Notes on an environment's randomness, none of which need be a fault."""

from __future__ import annotations

import contextlib
import itertools
import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from envkit.testing.fake_base import Fake
from envkit.testing.running import Run

_CALLS, _EPISODES = 100, 12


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


def opening(environment: Any, steps: int) -> list[Any]:
    """What the bottom layer gives from a reset, under the same actions each time."""
    run = Run(environment, 0, fresh=False).play(Run.from_a_reset, min(steps, _CALLS))
    return run.ledger.values_of(run.watchers[0].name) if run.watchers else []


def _one_episode(environment: Any, steps: int) -> list[Any]:
    def calls(run: Run) -> Any:
        return itertools.takewhile(lambda _: not run.episodes, run.from_a_reset())

    run = Run(environment, 0, fresh=False).play(calls, min(steps, _CALLS))
    return run.ledger.values_of(run.watchers[0].name)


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
    first = _one_episode(environment, steps)
    if all(_one_episode(environment, steps) == first for _ in range(_EPISODES)):
        notes.append(
            "its episodes all begin the same under the same actions. If the task is random, "
            "each reset may be seeding it again."
        )

    def after_reseed(value: int) -> Any:
        return reseeded(environment, value) and opening(environment, steps)

    if base := after_reseed(seed):
        if after_reseed(seed) != base:
            notes.append(
                "reseed does not fix the run: one seed and the same actions gave other values. "
                "The source ignores the seed, or has a generator that it misses."
            )
        elif after_reseed(seed + 1) == base == after_reseed(seed + 2):
            notes.append("reseed changes nothing: three seeds gave the same run.")
    return notes


def factory_notes(build: Callable[[int], Any], steps: int, seed: int) -> list[str]:
    """Builds one at a time, since a process can hold only one of some emulators."""

    def after_build(value: int) -> Any:
        with contextlib.closing(build(value % 2**32)) as other:
            return not _is_fake(other) and opening(other, steps)

    if (base := after_build(seed)) and after_build(seed + 1) == base == after_build(seed + 2):
        return ["the factory's seed changes nothing: three seeds gave the same run."]
    return []


def _is_fake(environment: Any) -> bool:
    """Most fakes are meant to repeat."""
    return isinstance(Run(environment, 0, False).watchers[0].layer, Fake)
