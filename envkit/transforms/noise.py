"""Transforms that make sensors and motors unreliable. Their random numbers are an input."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._types import Keys, LeafValue, SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, is_continuous, is_numeric, nearest, with_zero
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.kinds import OneHotArray
from envkit.specs.namespaces import namespace
from envkit.specs.structure import Path, Shape, Structure
from envkit.transforms.stateful import Draws, Leaf, OnField, blank


def _suitable(
    spec: SpecTree, chosen: Collection[Path], keys: Keys, suits: Callable[[Array], bool], kind: str
) -> set[Path]:
    found = {path for path, leaf in Structure(spec).items() if path in chosen and suits(leaf)}
    if keys is not None and (others := set(chosen) - found):
        raise SpecError(f"is not {kind}", "Leave it out of keys.", min(others, key=str))
    if not found:
        raise SpecError(f"no leaf is {kind}", "Leave this wrapper out.")
    return found


def _own_numbers(leaf: Leaf, value: LeafValue, numbers: LeafValue) -> LeafValue:
    """One of the step's random numbers for each element of the value."""
    return numbers[..., leaf.elements].reshape(value.shape)


class Gaussian(OnField):
    """Adds noise to continuous leaves. Observations lose their bounds, and actions keep to them."""

    looks_back = 0

    def __init__(self, spec: EnvironmentSpec, field: str, std: float, keys: Keys) -> None:
        self._std, self._opens = std, field != "action" and std > 0
        super().__init__(spec, field, keys)
        self.draws = Draws("normal", self.size)
        self._bounds = {leaf.place: bounds(leaf.source) for leaf in self.leaves if self.acts}

    def choose(self, spec: SpecTree, keys: Keys, masks: bool) -> Collection[Path]:
        return _suitable(spec, super().choose(spec, keys, masks), keys, is_continuous, "continuous")

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        return Array(leaf.shape, leaf.dtype, leaf.name) if self._opens else leaf

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: LeafValue
    ) -> tuple[Any, LeafValue]:
        xp, noisy = namespace(value), value + self._std * _own_numbers(leaf, value, given)
        if self.acts:
            # The noise is what is clipped: an action that came out of bounds may stay there.
            low, high = xp.inward(*self._bounds[leaf.place])
            noisy = xp.clip(noisy, xp.minimum(value, low), xp.maximum(value, high))
        return state, xp.astype(noisy, leaf.spec.dtype)


def _has_free_elements(leaf: Array) -> bool:
    return is_numeric(leaf) and not isinstance(leaf, OneHotArray)


class Outage(OnField):
    """Each working element fails with `probability`, for `steps` steps, this one included.

    It then `holds` its last value, or else reads as the valid one nearest 0.
    """

    def __init__(
        self,
        spec: EnvironmentSpec,
        field: str,
        probability: float,
        steps: int,
        holds: bool,
        keys: Keys,
    ) -> None:
        self._probability, self._steps, self._holds = probability, np.int64(steps), holds
        self._shows_zero = field == "observation" and not holds
        super().__init__(spec, field, keys)
        self.draws, self.delays_actions = Draws("uniform", self.size), self.acts and holds

    def choose(self, spec: SpecTree, keys: Keys, masks: bool) -> Collection[Path]:
        chosen = super().choose(spec, keys, masks)
        return _suitable(spec, chosen, keys, _has_free_elements, "made of independent numbers")

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        return with_zero(leaf) if self._shows_zero else leaf

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        shape = batch_shape + leaf.spec.shape
        # An episode's first value has none to be stuck at, and -1 steps left keep it from failing.
        left = np.full(shape, -1 if self._holds else 0, np.int64)
        return left, np.full(shape, nearest(leaf.spec), leaf.spec.dtype)

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: LeafValue
    ) -> tuple[Any, LeafValue]:
        xp, (left, stand_in) = namespace(value), state
        fails = (left == 0) & (_own_numbers(leaf, value, given) < self._probability)
        left = xp.where(fails, self._steps, left)
        value = xp.where(left > 0, stand_in, value)[()]
        state = xp.maximum(left - 1, np.int64(0)), xp.copy(value) if self._holds else stand_in
        return state, value


class _Holding(OnField):
    """Sends the last action again, in the rows that `holds` chooses."""

    draws = Draws("uniform", 1)
    delays_actions = True

    def __init__(self, spec: EnvironmentSpec, probability: float, steps: int) -> None:
        super().__init__(spec, "action")
        self._probability, self._steps = probability, steps

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return blank(leaf.source, batch_shape), np.zeros(batch_shape, np.int64)[()]

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: LeafValue
    ) -> tuple[Any, LeafValue]:
        xp, (held, count) = namespace(value), state
        holds, count = self.holds(count, given[..., 0][()] < self._probability)
        held = xp.select(holds, held, value)
        return (held, count), xp.copy(held)

    def holds(self, count: Any, happens: Any) -> tuple[Any, Any]:
        """Whether the last action is sent again, and the next count."""
        raise NotImplementedError


class Sticky(_Holding):
    """Every `steps`-th action but the first sticks with `probability`. It counts the steps."""

    def holds(self, count: Any, happens: Any) -> tuple[Any, Any]:
        return happens & (count > 0) & (count % self._steps == 0), count + 1


class Hold(_Holding):
    """With `probability`, an action is kept for `steps` steps in all. It counts those left."""

    def holds(self, count: Any, happens: Any) -> tuple[Any, Any]:
        return count > 0, namespace(count).where(count > 0, count - 1, (self._steps - 1) * happens)
