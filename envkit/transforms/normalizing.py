"""Stateful transforms that normalise by running statistics, one set for all rows."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import LeafValue
from envkit.errors import SpecError
from envkit.specs.bounds import is_numeric
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.images import keeping_axes
from envkit.specs.libraries import Library
from envkit.specs.step_types import FIRST
from envkit.specs.structure import Path, Shape, Structure, path_name
from envkit.transforms.stateful import OnField, Trusted
from envkit.transforms.statistics import Moments, RunningStatistics, is_empty, prepare_statistics


class Normalizer(OnField):
    """What the two share. Arguments are as for their wrappers.

    Attributes:
        statistics: The only part of it that changes, with `frozen`.
        frozen: Whether the statistics are only read.
        name: What a warning calls it.
        is_shared: Whether the statistics were given to it, so that others may hold them too.
    """

    is_shared = False

    def __init__(
        self,
        spec: EnvironmentSpec,
        field: str,
        paths: Collection[Path],
        statistics: RunningStatistics,
        clip: float | None,
        epsilon: float,
    ) -> None:
        self.statistics, self.frozen, self.name = statistics, False, type(self).__name__
        self._clip, self._epsilon, self._checked = clip, epsilon, False
        structure = Structure(getattr(spec, f"{field}s"))
        leaves, shapes = list(structure.leaves), {}
        self._leaves = []
        for index, (path, leaf) in enumerate(structure.items()):
            if path in paths:
                leaves[index], shapes[path] = (
                    keeping_axes(leaf, self._leaf_spec(path, leaf)),
                    leaf.shape,
                )
                self._leaves.append((index, path_name(path), leaves[index].dtype))
        if not self._leaves:
            raise SpecError("no leaf is floating-point", "Name the leaves to normalise in `keys`.")
        prepare_statistics(statistics, shapes)
        super().__init__(spec, field, structure.unflatten(leaves))

    def _leaf_spec(self, path: Path, leaf: Array) -> Array:
        if not is_numeric(leaf):
            raise SpecError(f"cannot normalise dtype {leaf.dtype}", "Leave it out.", path)
        dtype = leaf.dtype if leaf.dtype == np.float64 else np.float32
        if self._clip is None:
            return Array(leaf.shape, dtype, leaf.name)
        return BoundedArray(leaf.shape, dtype, -self._clip, self._clip, leaf.name)

    def _moments(self, name: str, values: LeafValue, rows: Any = True) -> Moments:
        """The leaf's statistics, after those `rows` of `values` unless they are frozen."""
        moments = self.statistics.moments
        if not self.frozen:
            if rows is not False:
                moments[name] = moments[name].updated(values if rows is True else values[rows])
        elif not self._checked:
            self._checked = True
            if is_empty(self.statistics):
                warnings.warn(
                    f"{self.name} is frozen, and its statistics are empty, so it changes nothing. "
                    "Give it those that training has updated.",
                    stacklevel=2,
                )
        return moments[name]

    def frozen_copy(self) -> Trusted:
        twin = copy.copy(self)
        twin.statistics, twin.frozen, twin._checked = copy.deepcopy(self.statistics), True, False
        return twin

    def save_shared(self) -> Any:
        return dict(self.statistics.moments)

    def load_shared(self, saved: Any) -> None:
        # A frozen layer only reads statistics, which another may own and have moved on.
        if not self.frozen:
            self.statistics.moments = dict(saved)


class NormalizeObservation(Normalizer):
    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        for index, name, dtype in self._leaves:
            value = xp.astype(leaves[index], np.float64)
            moments = self._moments(name, value)
            centred = value - xp.constant(moments.mean)
            leaves[index] = xp.astype(moments.scaled(xp, centred, self._epsilon, self._clip), dtype)


class NormalizeReward(Normalizer):
    """Divides by the deviation of the return, which `discount_factor` discounts."""

    discount_factor = 0.99

    def init(self, batch_shape: Shape) -> dict[str, Any]:
        return {"returns": [np.zeros(batch_shape + leaf.shape) for leaf in self.structure.leaves]}

    def change(self, state: dict[str, Any], leaves: list[Any], step_type: Any, xp: Library) -> None:
        returns, moved = state["returns"], step_type != FIRST
        for index, name, dtype in self._leaves:
            value = xp.astype(leaves[index], np.float64)
            total = returns[index] * self.discount_factor + value
            moments = self._moments(name, total, moved)
            leaves[index] = xp.astype(moments.scaled(xp, value, self._epsilon, self._clip), dtype)
            returns[index] = xp.where(xp.isfinite(total), total, np.float64(0))
