"""Wrappers that make sensors and motors unreliable, element by element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._arguments import real_number, whole_number
from envkit._types import Keys, LeafValue, SpecTree
from envkit.core.leafwise import LeafFilter, LeafwiseWrapper
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, is_continuous, is_numeric, nearest, with_zero
from envkit.specs.kinds import OneHotArray
from envkit.specs.structure import Path, Structure
from envkit.transforms.selection import chosen_paths


def _suitable(spec: SpecTree, keys: Keys, suits: Callable[[Array], bool], kind: str) -> set[Path]:
    chosen = chosen_paths(spec, keys)
    found = {path for path, leaf in Structure(spec).items() if path in chosen and suits(leaf)}
    if keys is not None and found != chosen:
        raise SpecError(f"is not {kind}", "Leave it out of keys.", min(chosen - found, key=str))
    if not found:
        raise SpecError(f"no leaf is {kind}", "Leave this wrapper out.")
    return found


class _Gaussian(LeafFilter):
    def __init__(self, leaf: Array, std: float, clips: bool) -> None:
        self.spec = leaf if clips or not std else Array(leaf.shape, leaf.dtype, leaf.name)
        self._std = std
        self._bounds = bounds(leaf) if clips else None

    def step(self, value: LeafValue, random: Any) -> LeafValue:
        noisy = value + self._std * random.standard_normal(self.spec.shape)
        if self._bounds is not None:
            # The noise is what is clipped: an action that came out of bounds may stay there.
            low, high = self._bounds
            noisy = np.clip(noisy, np.minimum(low, value), np.maximum(high, value))
        return noisy.astype(self.spec.dtype)


class _Noisy(LeafwiseWrapper):
    def __init__(
        self,
        environment: dm_env.Environment,
        std: float,
        keys: Keys = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        deviation = real_number(self, "std", std, 0)
        self._random = self._generator(seed)
        self._filter(
            self._field,
            lambda spec: _suitable(spec, keys, is_continuous, "continuous"),
            lambda _, leaf: _Gaussian(leaf, deviation, clips=self._field == "action"),
        )


class ObservationNoiseWrapper(_Noisy):
    """Adds Gaussian noise of deviation `std` to continuous observations, which lose their bounds.

    `keys` chooses the leaves.
    """

    _field = "observation"


class ActionNoiseWrapper(_Noisy):
    """Adds Gaussian noise of deviation `std` to continuous actions, within their bounds.

    `keys` chooses the leaves.
    """

    _field = "action"


class _Outage(LeafFilter):
    """Each working element fails with `probability`, for `steps` steps, this one included."""

    def __init__(self, spec: Array, probability: float, steps: int, holds: bool) -> None:
        self.spec = spec
        self._probability, self._steps, self._holds = probability, steps, holds
        self._zero = nearest(spec)

    def reset(self) -> None:
        self._left = np.zeros(self.spec.shape, np.int64)
        self._stand_in = None if self._holds else self._zero

    def step(self, value: LeafValue, random: Any) -> LeafValue:
        if self._stand_in is None:  # The first value of an episode has none to be stuck at.
            self._stand_in = value.copy()
            return value
        fails = (self._left == 0) & (random.random(self.spec.shape) < self._probability)
        left = np.where(fails, self._steps, self._left)
        result = np.where(left > 0, self._stand_in, value)[()]
        self._left = np.maximum(left - 1, 0)
        if self._holds:
            self._stand_in = result.copy()
        return result


def _has_free_elements(leaf: Array) -> bool:
    return is_numeric(leaf) and not isinstance(leaf, OneHotArray)


class _Failing(LeafwiseWrapper):
    _holds = False

    def __init__(
        self,
        environment: dm_env.Environment,
        probability: float,
        steps: int = 1,
        keys: Keys = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        chance = real_number(self, "probability", probability, 0, 1)
        length = whole_number(self, "steps", steps, 1, 2**31)
        widens = self._field == "observation" and not self._holds
        self._random = self._generator(seed)
        self._filter(
            self._field,
            lambda spec: _suitable(spec, keys, _has_free_elements, "made of independent numbers"),
            lambda _, leaf: _Outage(
                with_zero(leaf) if widens else leaf, chance, length, self._holds
            ),
        )


class DroppedObservationWrapper(_Failing):
    """With `probability`, an element of the observation reads 0 for `steps` steps."""

    _field = "observation"


class StuckObservationWrapper(_Failing):
    """With `probability`, an element of the observation keeps its last value for `steps` steps."""

    _field = "observation"
    _holds = True


class DroppedActionWrapper(_Failing):
    """With `probability`, an element of the action is the valid value nearest 0 for `steps`."""

    _field = "action"


class StuckActionWrapper(_Failing):
    """With `probability`, an element of the action keeps its last value for `steps` steps."""

    _field = "action"
    _holds = True
