"""Adds up rewards."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from dm_env.specs import Array

from envkit._types import SpecTree, ValueTree
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.reading import Reader
from envkit.specs.structure import leaves_with_paths


def total(episode_return: ValueTree) -> float:
    """One number for a return that may be a vector or a tree."""
    return sum(float(np.sum(leaf)) for _, leaf in leaves_with_paths(episode_return))


def by_agent(spec: EnvironmentSpec, reward: ValueTree) -> dict[str, float]:
    """Each agent's part of a reward or a return, by name. It is empty for a single agent.

    The parts of a reward are agents' if each has a discount, or a named action, of its own.
    """
    rewards, discounts = spec.rewards, spec.discounts
    if isinstance(rewards, Mapping):
        others = (discounts, spec.actions)
        several = any(isinstance(o, Mapping) and o.keys() == rewards.keys() for o in others)
        keys = list(rewards) if several else []
    elif isinstance(rewards, Array):
        several = len(rewards.shape) == 1 and getattr(discounts, "shape", None) == rewards.shape
        keys = list(range(rewards.shape[0] if several else 0))
    else:
        several = isinstance(discounts, (list, tuple)) and len(discounts) == len(rewards)
        keys = list(range(len(rewards) if several else 0))
    return {str(key): total(reward[key]) for key in keys} if len(keys) > 1 else {}


def return_text(spec: EnvironmentSpec, *returns: ValueTree, digits: int = 6) -> str:
    """The mean of `returns`: one number, or for several agents, each one's name and number."""
    rows = [by_agent(spec, each) for each in returns]
    if not rows[0]:
        return f"{sum(map(total, returns)) / len(rows):.{digits}g}"
    means = {agent: sum(row[agent] for row in rows) / len(rows) for agent in rows[0]}
    return "{" + ", ".join(f"{agent}: {mean:.{digits}g}" for agent, mean in means.items()) + "}"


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
