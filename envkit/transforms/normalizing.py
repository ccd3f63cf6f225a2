"""Transforms that normalise by running statistics, one set for all rows."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import real_number
from envkit._types import Keys, LeafValue, SpecTree, TimeStep
from envkit.errors import SpecError
from envkit.specs.bounds import is_continuous, is_numeric
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.namespaces import namespace
from envkit.specs.structure import Path, Shape, Structure, path_name
from envkit.specs.timesteps import FIRST
from envkit.transforms.stateful import Leaf, OnField
from envkit.transforms.statistics import Moments, limits_of

_FLOAT64, _ZERO = np.dtype(np.float64), np.float64(0)
Statistics = dict[str, Moments]


class Normalizer(OnField):
    """What the two share. `learn` gives the next statistics, and `observe` is given those.

    Its arguments are as for their wrappers, and `owner` is named if one is wrong.
    """

    looks_back = 0  # Once it is frozen, as in a pipeline.

    def __init__(
        self,
        spec: EnvironmentSpec,
        field: str,
        keys: Keys,
        owner: object,
        clip: float | None,
        epsilon: float,
    ) -> None:
        self._limits = limits_of(owner, clip)
        self._epsilon = real_number(owner, "epsilon", epsilon, math.ulp(0))
        super().__init__(spec, field, keys)
        self._names = {leaf.place: path_name(leaf.path) for leaf in self.leaves}

    def leaf_spec(self, path: Path, leaf: Array) -> Array:
        if not is_numeric(leaf):
            raise SpecError(f"cannot normalise dtype {leaf.dtype}", "Leave it out.", path)
        dtype = leaf.dtype if leaf.dtype == np.float64 else np.float32
        if self._limits is None:
            return Array(leaf.shape, dtype, leaf.name)
        return BoundedArray(leaf.shape, dtype, *self._limits, leaf.name)

    def learn(self, statistics: Statistics, state: Any, timestep: TimeStep) -> Statistics:
        raise NotImplementedError


class NormalizeObservation(Normalizer):
    def __init__(self, spec: EnvironmentSpec, keys: Keys, *options: Any) -> None:
        super().__init__(spec, "observation", keys, *options)

    def choose(self, spec: SpecTree, keys: Keys, masks: bool) -> Collection[Path]:
        floats = {path for path, leaf in Structure(spec).items() if is_continuous(leaf)}
        chosen = [p for p in super().choose(spec, keys, masks) if keys is not None or p in floats]
        if not chosen:
            raise SpecError("no leaf is floating-point", "Name the leaves to normalise in `keys`.")
        return chosen

    def learn(self, statistics: Statistics, state: Any, timestep: TimeStep) -> Statistics:
        values, learnt = self.structure.flatten(timestep.observation), dict(statistics)
        for place, name in self._names.items():
            learnt[name] = statistics[name].centred_on(values[place]).updated(values[place])
        return learnt

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Statistics
    ) -> tuple[Any, LeafValue]:
        xp, moments = namespace(value), given[self._names[leaf.place]]
        centred = xp.offsets(value, moments.mean)
        return state, leaf.cast(moments.scaled(centred, self._epsilon, self._limits))


class NormalizeReward(Normalizer):
    """Divides by the deviation of the return, which is its state.

    The starting guess stays at 0, where every return begins. Centred on the first reward, it would
    let that one through a hundred times as large.
    """

    conditions_rewards = True

    def __init__(self, spec: EnvironmentSpec, discount_factor: float, *options: Any) -> None:
        super().__init__(spec, "reward", None, *options)
        self._discount_factor = discount_factor

    def leaf_state(self, leaf: Leaf, batch_shape: Shape) -> Any:
        return np.zeros(batch_shape + leaf.shape)[()]

    def learn(self, statistics: Statistics, state: Any, timestep: TimeStep) -> Statistics:
        pays = timestep.step_type != FIRST
        if pays is False:
            return statistics
        rewards = self.structure.flatten(timestep.reward)
        pays = pays is True or namespace(pays).surely_all(pays) or pays
        return {
            name: statistics[name].updated(self._return(state[place], rewards[place]), pays)
            for place, name in self._names.items()
        }

    def change(
        self, leaf: Leaf, state: Any, value: LeafValue, step_type: Any, given: Statistics
    ) -> tuple[Any, LeafValue]:
        xp, total = namespace(value), self._return(state, value)
        moments = given[self._names[leaf.place]]
        scaled = moments.scaled(xp.astype(value, _FLOAT64), self._epsilon, self._limits)
        return xp.where(abs(total) < math.inf, total, _ZERO), leaf.cast(scaled)

    def _return(self, before: LeafValue, reward: LeafValue) -> LeafValue:
        return before * self._discount_factor + reward
