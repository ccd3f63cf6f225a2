"""Tells links apart by what they do to samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env import StepType

from envkit.specs.copying import trial_copy
from envkit.specs.dtypes import kind_of
from envkit.specs.rows import Rows
from envkit.specs.sampling import sample
from envkit.specs.structure import leaves_with_paths
from envkit.transforms.chain import StepChain
from envkit.transforms.links import Link

_STEP_TYPES = (StepType.FIRST, StepType.MID, StepType.MID, StepType.LAST)


def first_to_differ(links: Sequence[Link]) -> int | None:
    """The index of a link that gives other values than the first, whose specs it has.

    None if there is none, or if the first does not even agree with itself.
    """
    expected = _results(links[0])
    if not _equal(expected, _results(links[0])):
        return None
    others = enumerate(links[1:], 1)
    return next((index for index, link in others if not _equal(expected, _results(link))), None)


def _results(link: Link) -> list[Any]:
    """What a copy of the link makes of one short episode, up to any error."""
    source, rng, results = link.transform.source_spec, np.random.default_rng(0), []
    try:
        chain = StepChain(source, [trial_copy(link.frozen_copy())])
        states = chain.init((), seed=0)
        paid = (
            Rows(source.rewards, blank=0).blank_row(),
            Rows(source.discounts, blank=1).blank_row(),
        )
        with np.errstate(all="ignore"):
            for step_type in _STEP_TYPES:
                timestep = step_type, *paid, sample(source.observations, rng)
                states, seen = chain.observe(states, timestep, ())
                states, sent = chain.act(states, sample(chain.spec.actions, rng), ())
                results += [seen, sent]
                paid = sample(source.rewards, rng), sample(source.discounts, rng)
    except Exception as error:  # A sample may be one that no real source would give.
        results.append(type(error).__name__)
    return [np.asarray(leaf) for _, leaf in leaves_with_paths(results)]


def _equal(ours: list[Any], theirs: list[Any]) -> bool:
    pairs = zip(ours, theirs, strict=False)
    is_same = (
        np.array_equal(a, b, equal_nan=kind_of(a.dtype) == kind_of(b.dtype) == "f")
        for a, b in pairs
    )
    return len(ours) == len(theirs) and all(is_same)
