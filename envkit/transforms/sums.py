"""Sums of rewards over several steps, with the specs that such sums keep to."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import LeafValue, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, bounds, is_float, is_numeric, open_bounds
from envkit.specs.environment import EnvironmentSpec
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


class DiscountedSum(Constant):
    """Adds up to `terms` rewards, each weighted by the discounts before it.

    Attributes:
        reward_spec: That of the sum.
        discount_spec: That of the discounts' product.
    """

    def __init__(self, spec: EnvironmentSpec, terms: int) -> None:
        rewards, discounts = Structure(spec.rewards), Structure(spec.discounts)
        if not discounts.is_leaf and discounts.paths != rewards.paths:
            raise SpecError(
                "rewards and discounts have different structures",
                "Give one discount, or one for each reward.",
            )
        weights = discounts.leaves * (len(rewards.leaves) if discounts.is_leaf else 1)
        pairs = zip(rewards.items(), weights, strict=True)
        sums = [sum_spec(path, leaf, terms, weight=weight) for (path, leaf), weight in pairs]
        self.reward_spec = rewards.unflatten(sums)
        self.discount_spec = discounts.unflatten([*map(_product_spec, discounts.leaves)])
        self.terms, self._rewards, self._discounts = terms, rewards, discounts

    def __call__(self, steps: Sequence[tuple[ValueTree, ValueTree]]) -> tuple[ValueTree, ValueTree]:
        """The sum and the product, for each step's reward and discount in float64."""
        if self._rewards.is_leaf:
            return _discounted(steps)
        rewards = zip(*(self._rewards.flatten(reward) for reward, _ in steps), strict=True)
        discounts = [*zip(*(self._discounts.flatten(d) for _, d in steps), strict=True)]
        pairs = zip(rewards, itertools.cycle(discounts))
        totals, products = zip(
            *(_discounted(zip(*pair, strict=True)) for pair in pairs), strict=True
        )
        return self._rewards.unflatten(totals), self._discounts.unflatten(products)


def _discounted(steps: Iterable[tuple[LeafValue, LeafValue]]) -> tuple[LeafValue, LeafValue]:
    total, product = 0.0, 1.0
    for reward, discount in steps:
        total, product = total + product * reward, product * discount
    return total, product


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


def sum_spec(
    path: Path, leaf: Array, terms: int | None, *, weight: Any = None, empty: bool = False
) -> Array:
    """The spec of a sum of up to `terms` values, each times some product of the spec `weight`.

    `empty` says that a sum of none may be handed out.
    """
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
