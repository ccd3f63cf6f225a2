"""Sums of rewards over several steps, with the specs that such sums keep to."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError, blaming
from envkit.specs.bounds import bounded, bounds, is_float, is_numeric, open_bounds
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, Path, Structure

# A sum of more terms than this gets no bound.
_MAX_BOUNDED_TERMS = 10_000


def _repeated_sum(bound: Any, terms: int | None) -> Any:
    if terms is None or terms > _MAX_BOUNDED_TERMS:
        return np.where(bound == 0, 0.0, np.copysign(np.inf, bound))
    # Added one by one, as rewards are, so that it rounds as they do.
    total = bound
    with np.errstate(over="ignore"):
        for _ in range(terms - 1):
            total = total + bound
    return total


class RewardSum(Constant):
    """Adds up to `terms` rewards in float64; with `discounts`, each weighted by those before it.

    A running total is a list of leaves. `empty` says that a sum of no rewards may be handed out.
    """

    def __init__(
        self,
        owner: object,
        rewards: SpecTree,
        terms: int | None,
        discounts: SpecTree = None,
        empty: bool = False,
    ) -> None:
        self._rewards = Reader(rewards, owner, "reward")
        self._discounts = None if discounts is None else Reader(discounts, owner, "discount")
        structure = self._rewards.structure
        with blaming(owner, "reward"):
            weights = self._weight_specs(structure)
            leaves = [
                _sum_spec(path, leaf, weight, terms, empty)
                for (path, leaf), weight in zip(structure.items(), weights, strict=True)
            ]
        self.spec = structure.unflatten(leaves)
        self._result = Reader(self.spec, owner, "reward", copy=True)
        if self._discounts is not None:
            inner = self._discounts.structure
            self.discount_spec = inner.unflatten([_product_spec(leaf) for leaf in inner.leaves])
            self._product = Reader(self.discount_spec, owner, "discount")

    def _weight_specs(self, rewards: Structure) -> list[Any]:
        if self._discounts is None:
            return [None] * len(rewards.leaves)
        discounts = self._discounts.structure
        if not discounts.is_leaf and discounts.paths != rewards.paths:
            raise SpecError(
                "rewards and discounts have different structures",
                "Give one discount, or one for each reward.",
            )
        return self._per_reward(discounts.leaves)

    def _per_reward(self, discounts: list[Any]) -> list[Any]:
        count = len(self._rewards.structure.leaves)
        return discounts if len(discounts) == count else discounts * count

    def zero(self) -> list[Any]:
        return [np.zeros(leaf.shape) for leaf in self._rewards.structure.leaves]

    def add(
        self, total: list[Any], reward: ValueTree, weights: list[Any] | None = None
    ) -> list[Any]:
        parts = [np.asarray(part, np.float64) for part in self._rewards.leaves(reward)]
        if weights is not None:
            parts = [p * w for p, w in zip(parts, self._per_reward(weights), strict=True)]
        return [old + part for old, part in zip(total, parts, strict=True)]

    def discounted(self, weights: list[Any] | None, discount: ValueTree) -> list[Any]:
        """`weights` times this step's discount."""
        assert self._discounts is not None
        parts = [np.array(part, np.float64) for part in self._discounts.leaves(discount)]
        return parts if weights is None else [w * p for w, p in zip(weights, parts, strict=True)]

    def reward(self, total: list[Any]) -> ValueTree:
        return self._result.read(self._result.structure.unflatten([t[()] for t in total]), ())

    def discount(self, weights: list[Any]) -> ValueTree:
        return self._product.read(self._product.structure.unflatten([w[()] for w in weights]), ())


def _is_fraction(discount: Array) -> bool:
    low, high = bounds(discount)
    return bool((low >= 0).all() and (high <= 1).all())


def _product_spec(leaf: Array) -> Array:
    if not _is_fraction(leaf):
        return Array(leaf.shape, leaf.dtype, leaf.name)
    low, high = bounds(leaf)
    keeps_low = (low == 0) | (low == 1)
    if keeps_low.all():
        return leaf
    return bounded(leaf.shape, leaf.dtype, np.where(keeps_low, low, 0), high, leaf.name)


def _sum_spec(path: Path, leaf: Array, weight: Any, terms: int | None, empty: bool) -> Array:
    if not is_numeric(leaf):
        raise SpecError(f"cannot add up dtype {leaf.dtype}", "Give numeric rewards.", path)
    if weight is not None and weight.shape not in ((), leaf.shape):
        raise SpecError(
            f"a discount of shape {weight.shape} cannot weigh a reward of shape {leaf.shape}",
            "Give a scalar discount, or one of the reward's shape.",
            path,
        )
    dtype = leaf.dtype
    if not is_float(leaf):
        dtype = np.dtype(np.float64 if weight is not None and is_float(weight) else np.int64)
    if not isinstance(leaf, BoundedArray) or (weight is not None and not _is_fraction(weight)):
        return Array(leaf.shape, dtype, leaf.name)
    low, high = open_bounds(leaf, np.float64)
    low = np.where(low < 0, _repeated_sum(low, terms), 0.0 if empty else low)
    high = np.where(high > 0, _repeated_sum(high, terms), 0.0 if empty else high)
    return bounded(leaf.shape, dtype, low, high, leaf.name)
