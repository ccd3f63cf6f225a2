"""Tells an action that failed as it was given from one that a layer had kept."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from envkit.errors import SpecError
from envkit.specs.sampling import Sampler
from envkit.specs.structure import leaves_with_paths
from envkit.transforms.stages import ActingRows, Stage

_TRIALS = 12


def _by_row(value: Any, rows: ActingRows) -> list[str]:
    leaves = [np.asarray(leaf) for _, leaf in leaves_with_paths(value)]
    return [repr([leaf[(*row, ...)].tolist() for leaf in leaves]) for row in np.ndindex(rows.lead)]


def sends_earlier_action(stage: Stage, mark: Any, rows: ActingRows) -> Any:
    """For each row: whether the stage, from `mark`, sends one action whatever it is given.

    Trying it out serves delays, holds and users' own transforms alike. Only a failed step pays.
    """
    given, sent, rng = [], [], np.random.default_rng(0)
    count = math.prod(rows.lead)
    try:
        draw = Sampler(stage.spec.actions, rows.lead)
    except SpecError:
        return np.zeros(rows.lead, bool)
    for _ in range(_TRIALS):
        given.append(_by_row(action := draw(rng), rows))
        try:
            sent.append(_by_row(stage.act(stage.rewound(mark), action, rows)[1], rows))
        except Exception as error:
            sent.append([repr(error)] * count)
    kinds = (
        np.array([len(set(row)) for row in zip(*found, strict=True)]) for found in (given, sent)
    )
    return ((next(kinds) > 1) & (next(kinds) == 1)).reshape(rows.lead) & rows.active
