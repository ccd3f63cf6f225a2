"""Compares a batch with itself, for members that disturb each other or keep old state."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from envkit.core.batch import batch_layers, label_of, on_first_member
from envkit.specs.structure import map_leaves
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.seeds import reseeded
from envkit.testing.checking.value_faults import Fault, changed, fingerprint
from envkit.wrappers import NormalizeObservationWrapper, NormalizeRewardWrapper

# The steps before the event, and the most after it: of member 0, and of the others.
_BEFORE, _AFTER, _OTHERS_AFTER = 3, 3, 50
_CROSSTALK = "a restart of member 0, by {}, changed another member. Touch only the rows asked for."
_MIXING = "member 0's action changed another member. Keep the rows apart."
_LEAK = (
    "an episode that step began differs from one that reset began. In the rows of `restart`, "
    "clear all that reset clears."
)


def _rows(timestep: Any, rows: Any) -> dict[str, object]:
    parts = (
        fingerprint(f, map_leaves(lambda _, x: x[rows], v)) for f, v in timestep._asdict().items()
    )
    return {name: checksum for part in parts for name, checksum in part.items()}


def _trial(batch: Any, seed: int, event: str) -> tuple[list[Any], list[Any]]:
    """After `event`: member 0's values, and the others' for as long as their episodes last."""
    reseeded(batch, seed)
    batch.reset()
    rng = np.random.default_rng(seed)
    for _ in range(_BEFORE):
        timestep = batch.step(batch.sample_actions(rng))
    going = np.flatnonzero(~timestep.last())
    others = going[going > 0]
    if event == "reseed":
        reseeded(batch, seed + 1)
    own, rest = [], []
    for step in range(_OTHERS_AFTER):
        if step >= _AFTER and not len(others):
            break
        actions = batch.sample_actions(rng)
        if event == "action":
            actions = map_leaves(lambda _, x: np.concatenate([x[-1:], x[1:]]), actions)
        timestep = batch.step(actions, [0] if event == "step" and not step else None)
        rest.append(_rows(timestep, others))
        others = others[~timestep.last()[others]]
        own.append(_rows(batch.reset([0]) if event == "reset" and not step else timestep, [0]))
    return own[:_AFTER], rest


def _first_change(first: list[Any], second: list[Any]) -> str | None:
    return next((name for pair in zip(first, second, strict=True) for name in changed(*pair)), None)


def _compare(batch: Any, seed: int, may_share: bool, has_rows: bool) -> tuple[Fault | None, bool]:
    """A fault, and whether it is sure: rows that share a generator disturb each other's draws."""
    plain = _trial(batch, seed, "")
    if plain != _trial(batch, seed, ""):
        return None, False
    is_sure = not may_share or plain[1] == _trial(batch, seed, "reseed")[1]
    trials = {event: _trial(batch, seed, event) for event in ("action", "reset", "step")}
    for event, (_, rest) in trials.items():
        if (name := _first_change(plain[1], rest)) is not None:
            message = _MIXING if event == "action" else _CROSSTALK.format(event)
            return Fault("crosstalk", name, message), is_sure
    by_reset, by_step = trials["reset"][0], trials["step"][0]
    # The two starts draw in different orders, so a random batch may begin them differently.
    is_comparable = has_rows and (not may_share or by_reset[0] == by_step[0])
    if is_comparable and (name := _first_change(by_reset, by_step)) is not None:
        return Fault("leak", name, _LEAK), is_sure
    return None, True


def compare_members(batch: Any, ledger: Ledger, seed: int) -> list[str]:
    """Adds the innermost sure fault to `ledger`, and returns notes."""
    innermost = batch_layers(batch)[0][0]
    # Members that are environments have generators of their own.
    has_rows = on_first_member(innermost, bool) is None
    # Rows that take no seed are compared only if they repeat without one, and so draw nothing.
    may_share = has_rows and reseeded(innermost, seed)
    for item, model in batch_layers(batch):
        if isinstance(model, (NormalizeObservationWrapper, NormalizeRewardWrapper)):
            break  # Its members share statistics.
        with contextlib.suppress(Exception):  # Random actions may be illegal ones.
            fault, is_sure = _compare(item, seed, may_share, has_rows and model is None)
            if fault is not None and is_sure:
                ledger.add(label_of(item), fault)
                break
            if fault is not None:
                return [
                    f"{label_of(item)}: {fault.path}: {fault.message} "
                    "Or its members share a generator."
                ]
            if not is_sure:
                return ["it does not repeat a run after reseed, so its members were not compared."]
    return []
