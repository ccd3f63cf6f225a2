"""Stateful transforms that draw random numbers. They work in NumPy alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._types import Keys, SpecTree, TimeStep
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, is_continuous, is_numeric, nearest, with_zero
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.images import keeping_axes
from envkit.specs.kinds import OneHotArray
from envkit.specs.libraries import Library
from envkit.specs.structure import Shape, Structure
from envkit.transforms.extension import Extension
from envkit.transforms.selection import chosen_paths
from envkit.transforms.stateful import OnField, Trusted, blank


def _suitable(
    spec: SpecTree, keys: Keys, suits: Callable[[Array], bool], kind: str
) -> dict[int, Array]:
    chosen = chosen_paths(spec, keys)
    found = {path for path, leaf in Structure(spec).items() if path in chosen and suits(leaf)}
    if keys is not None and found != chosen:
        raise SpecError(f"is not {kind}", "Leave it out of keys.", min(chosen - found, key=str))
    if not found:
        raise SpecError(f"no leaf is {kind}", "Leave this wrapper out.")
    return {i: leaf for i, (path, leaf) in enumerate(Structure(spec).items()) if path in found}


def _replaced(spec: SpecTree, leaves: Mapping[int, Array]) -> SpecTree:
    structure = Structure(spec)
    pairs = enumerate(structure.leaves)
    return structure.unflatten([keeping_axes(old, leaves.get(i, old)) for i, old in pairs])


class Gaussian(OnField):
    """Adds noise to continuous leaves. Observations lose their bounds, and actions keep to them."""

    draws = True

    def __init__(self, spec: EnvironmentSpec, field: str, std: float, keys: Keys) -> None:
        inner = getattr(spec, f"{field}s")
        self._std, self._leaves = std, _suitable(inner, keys, is_continuous, "continuous")
        opened = {i: Array(x.shape, x.dtype, x.name) for i, x in self._leaves.items()}
        super().__init__(
            spec, field, _replaced(inner, opened) if field != "action" and std else None
        )
        self._bounds = {i: bounds(leaf) for i, leaf in self._leaves.items() if field == "action"}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        for index, leaf in self._leaves.items():
            value = leaves[index]
            noisy = value + self._std * state["random"].normal(leaf.shape)
            if self._bounds:
                # The noise is what is clipped: an action that came out of bounds may stay there.
                low, high = self._bounds[index]
                noisy = np.clip(noisy, np.minimum(low, value), np.maximum(high, value))
            leaves[index] = noisy.astype(leaf.dtype)


def _has_free_elements(leaf: Array) -> bool:
    return is_numeric(leaf) and not isinstance(leaf, OneHotArray)


class Outage(OnField):
    """Each working element fails with `probability`, for `steps` steps, this one included.

    It then `holds` its last value, or else reads as the valid one nearest 0.
    """

    draws = True

    def __init__(
        self,
        spec: EnvironmentSpec,
        field: str,
        probability: float,
        steps: int,
        holds: bool,
        keys: Keys,
    ) -> None:
        inner = getattr(spec, f"{field}s")
        self._leaves = _suitable(inner, keys, _has_free_elements, "made of independent numbers")
        if field == "observation" and not holds:
            self._leaves = {index: with_zero(leaf) for index, leaf in self._leaves.items()}
        super().__init__(spec, field, _replaced(inner, self._leaves))
        self._probability, self._steps, self._holds = probability, steps, holds

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        leaves = self._leaves.values()
        return {
            "left": [np.zeros(batch_shape + leaf.shape, np.int64) for leaf in leaves],
            "stand_in": [np.full(batch_shape + x.shape, nearest(x), x.dtype) for x in leaves],
            # The first value of an episode has none to be stuck at.
            "can_fail": np.full(batch_shape, not self._holds),
        }

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        for place, (index, leaf) in enumerate(self._leaves.items()):
            drawn, left = (
                state["random"].uniform(leaf.shape, state["can_fail"]),
                state["left"][place],
            )
            left = np.where((left == 0) & (drawn < self._probability), self._steps, left)
            leaves[index] = np.where(left > 0, state["stand_in"][place], leaves[index])[()]
            state["left"][place] = np.maximum(left - 1, 0)
            if self._holds:
                state["stand_in"][place] = leaves[index].copy()
        state["can_fail"] = state["can_fail"] | True


class Dummy(Trusted):
    """Adds `size` standard normal numbers to the observation as `key`."""

    draws = True

    def __init__(self, spec: EnvironmentSpec, size: int, key: str) -> None:
        self._extend = Extension("", spec.observations, {key: Array((size,), np.float64, key)})
        super().__init__(spec, spec._replace(observations=self._extend.spec))
        self._size, self._key = size, key

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        extra = {self._key: state["random"].normal((self._size,))}
        return state, self._extend.adding(timestep, extra)


class _Holding(OnField):
    """Sends the last action again, in the rows that `_holds` chooses."""

    draws = True

    def __init__(self, spec: EnvironmentSpec, probability: float, steps: int) -> None:
        super().__init__(spec, "action")
        self._probability, self._steps = probability, steps

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        held = [blank(leaf, batch_shape) for leaf in self.structure.leaves]
        return {"held": held, "steps": np.zeros(batch_shape, np.int64)}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        holds, held = self._holds(state), state["held"]
        for index, leaf in enumerate(leaves):
            held[index] = xp.select(holds, held[index], leaf).copy()
            leaves[index] = held[index].copy()
        state["steps"] = state["steps"] + 1

    def _holds(self, state: dict[str, Any]) -> Any:
        raise NotImplementedError


class Sticky(_Holding):
    """Every `steps`-th action but the first sticks with `probability`."""

    def _holds(self, state: dict[str, Any]) -> Any:
        may_stick = (state["steps"] > 0) & (state["steps"] % self._steps == 0)
        return state["random"].uniform((), may_stick) < self._probability


class Hold(_Holding):
    """With `probability`, an action is kept for `steps` steps in all."""

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {**super().init(batch_shape), "until": np.zeros(batch_shape, np.int64)}

    def _holds(self, state: dict[str, Any]) -> Any:
        holds = state["steps"] < state["until"]
        begins = state["random"].uniform((), ~holds) < self._probability
        state["until"] = np.where(holds, state["until"], state["steps"] + self._steps * begins)
        return holds
