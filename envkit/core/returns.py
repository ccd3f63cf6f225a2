"""Adds up rewards."""

from __future__ import annotations

import numpy as np

from envkit._types import SpecTree, ValueTree
from envkit.specs.reading import Reader
from envkit.specs.structure import leaves_with_paths


def total(episode_return: ValueTree) -> float:
    """One number for a return that may be a vector or a tree."""
    return sum(float(np.sum(leaf)) for _, leaf in leaves_with_paths(episode_return))


class ReturnCounter:
    """Adds up an episode's rewards in float64, in the structure of their spec."""

    def __init__(self, reward_spec: SpecTree, owner: object = "") -> None:
        self._reader = Reader(reward_spec, owner, "reward", loose=True)
        self.reset()

    def reset(self) -> None:
        self._total = [np.zeros(leaf.shape)[()] for leaf in self._reader.structure.leaves]
        self.steps = 0

    def add(self, reward: ValueTree) -> None:
        parts = self._reader.leaves(reward)
        self._total = [old + part for old, part in zip(self._total, parts, strict=True)]
        self.steps += 1

    @property
    def total(self) -> ValueTree:
        return self._reader.structure.unflatten(self._total)
