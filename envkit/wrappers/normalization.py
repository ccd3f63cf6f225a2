"""Wrappers that normalise by running statistics."""

from __future__ import annotations

import math
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._arguments import real_number
from envkit._types import DType, Keys, LeafValue, SpecTree, TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.errors import SpecError, blaming
from envkit.specs.bounds import is_continuous, is_numeric
from envkit.specs.images import keeping_axes
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Path, Structure, path_name
from envkit.transforms.selection import chosen_paths
from envkit.transforms.statistics import Moments, RunningStatistics, prepare_statistics


class _Normalizer(EpisodeWrapper):
    """What the two normalisers share: statistics, freezing, and the new spec."""

    _unsaved = {"_statistics", "_structure", "_leaves", "frozen"}

    def _prepare(
        self,
        field: str,
        spec: SpecTree,
        paths: set[Path],
        statistics: RunningStatistics | None,
        frozen: bool,
        clip: float | None,
        epsilon: float,
    ) -> Any:
        if not isinstance(statistics, RunningStatistics | None):
            raise TypeError(
                f"{type(self).__name__}: statistics must be a RunningStatistics, got "
                f"{statistics!r}. Read a file with RunningStatistics.load."
            )
        self.frozen = bool(frozen)
        self._clip = None if clip is None else real_number(self, "clip", clip, 0)
        self._epsilon = real_number(self, "epsilon", epsilon, math.ulp(0))
        self._structure = Structure(spec, owner=self, field=field)
        self._leaves = []
        leaves = list(self._structure.leaves)
        for index, (path, leaf) in enumerate(self._structure.items()):
            if path in paths:
                leaves[index] = keeping_axes(leaf, self._leaf_spec(path, leaf))
                reader = LeafReader(leaf, path, np.float64, owner=self, field=field)
                self._leaves.append((index, path_name(path), reader, leaves[index].dtype))
        if not self._leaves:
            raise SpecError("no leaf is floating-point", "Name the leaves to normalise in `keys`.")
        self._statistics = RunningStatistics() if statistics is None else statistics
        shapes = {reader.path: reader.shape for _, _, reader, _ in self._leaves}
        prepare_statistics(self._statistics, shapes)
        return self._structure.unflatten(leaves)

    @property
    def statistics(self) -> RunningStatistics:
        """The statistics in use, to save or to share."""
        return self._statistics

    def _leaf_spec(self, path: Path, leaf: Array) -> Array:
        if not is_numeric(leaf):
            raise SpecError(f"cannot normalise dtype {leaf.dtype}", "Leave it out.", path)
        dtype = leaf.dtype if leaf.dtype == np.float64 else np.float32
        if self._clip is None:
            return Array(leaf.shape, dtype, leaf.name)
        return BoundedArray(leaf.shape, dtype, -self._clip, self._clip, leaf.name)

    def _observe(self, name: str, value: Any) -> Moments:
        moments = self._statistics.moments
        if not self.frozen:
            moments[name] = moments[name].updated(value)
        return moments[name]

    def _scaled(self, value: LeafValue, moments: Moments, dtype: DType) -> LeafValue:
        value = value / np.sqrt(moments.variance + self._epsilon)
        if self._clip is not None:
            value = np.minimum(np.maximum(value, -self._clip), self._clip)
        return value.astype(dtype)

    def _get_state(self) -> Any:
        return super()._get_state(), dict(self._statistics.moments)

    def _set_state(self, state: Any) -> None:
        super()._set_state(state[0])
        # A frozen wrapper only reads statistics, which another may own and have moved on.
        if not self.frozen:
            self._statistics.moments = dict(state[1])


class NormalizeObservationWrapper(_Normalizer):
    """Replaces float observations by (x - mean) / sqrt(variance + epsilon), element by element.

    Args:
        environment: The environment to wrap.
        keys: The leaves to normalise, integer ones too. By default, all float leaves.
        statistics: Statistics to share or carry on from. By default, new ones.
        frozen: Uses the statistics without updating them. It is also an attribute to set.
        clip: Clips the result to [-clip, clip].
        epsilon: Keeps a constant element from dividing by 0.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        keys: Keys = None,
        *,
        statistics: RunningStatistics | None = None,
        frozen: bool = False,
        clip: float | None = None,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(environment)
        spec = self._specs.observations
        options = (statistics, frozen, clip, epsilon)
        with blaming(self, "observation"):
            paths = chosen_paths(spec, keys)
            if keys is None:
                paths = {path for path, leaf in Structure(spec).items() if is_continuous(leaf)}
            self._set_specs(observations=self._prepare("observation", spec, paths, *options))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return timestep._replace(observation=self._normalize(timestep.observation))

    def _normalize(self, observation: ValueTree) -> ValueTree:
        leaves = self._structure.flatten(observation)
        for index, name, reader, dtype in self._leaves:
            value = reader.read(leaves[index])
            moments = self._observe(name, value)
            leaves[index] = self._scaled(value - moments.mean, moments, dtype)
        return self._structure.unflatten(leaves)


class NormalizeRewardWrapper(_Normalizer):
    """Divides rewards by the running deviation of the return, discounted by `discount_factor`.

    The mean is not taken away, so signs stay. Other arguments are as for
    `NormalizeObservationWrapper`.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        discount_factor: float = 0.99,
        *,
        statistics: RunningStatistics | None = None,
        frozen: bool = False,
        clip: float | None = None,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(environment)
        self._discount_factor = real_number(self, "discount_factor", discount_factor, 0, 1)
        spec = self._specs.rewards
        options = (statistics, frozen, clip, epsilon)
        with blaming(self, "reward"):
            self._set_specs(
                rewards=self._prepare("reward", spec, chosen_paths(spec, None), *options)
            )

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._returns: list[Any] = [0.0] * len(self._leaves)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        return timestep._replace(reward=self._normalize(timestep.reward))

    def _normalize(self, reward: ValueTree) -> ValueTree:
        leaves = self._structure.flatten(reward)
        for index, name, reader, dtype in self._leaves:
            value = reader.read(leaves[index])
            total = self._returns[index] * self._discount_factor + value
            leaves[index] = self._scaled(value, self._observe(name, total), dtype)
            self._returns[index] = np.where(np.isfinite(total), total, 0.0)
        return self._structure.unflatten(leaves)
