"""Adds up rewards."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from envkit._types import SpecTree, ValueTree
from envkit.specs.bounds import default_value
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.reading import Reader
from envkit.specs.structure import leaves_with_paths, path_name


def total(episode_return: ValueTree) -> float:
    """One number for a return that may be a vector or a tree."""
    return sum(float(np.sum(leaf)) for _, leaf in leaves_with_paths(episode_return))


def by_part(value: ValueTree) -> dict[str, float]:
    """Each number of a reward or a return, by its path: one for each agent or objective."""
    return {
        path_name((*path, *index)): float(number)
        for path, leaf in leaves_with_paths(value)
        for index, number in np.ndenumerate(leaf)
    }


def by_agent(spec: EnvironmentSpec, reward: ValueTree) -> dict[str, float]:
    """`by_part`, if the parts are agents': each has a discount, or a named action, of its own."""
    parts, discounts = by_part(reward), by_part(default_value(spec.discounts))
    actions = (
        {path_name((key,)) for key in spec.actions} if isinstance(spec.actions, Mapping) else None
    )
    return parts if len(parts) > 1 and parts.keys() in (discounts.keys(), actions) else {}


def return_text(*returns: ValueTree, digits: int = 6) -> str:
    """The mean of `returns`: one number, or the name and the number of each part."""
    rows = [by_part(each) for each in returns]
    means = {name: f"{np.mean([row[name] for row in rows]):.{digits}g}" for name in rows[0]}
    if len(means) == 1:
        return means.popitem()[1]
    return "{" + ", ".join(f"{name}: {mean}" for name, mean in means.items()) + "}"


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
