"""Wrappers that normalise by running statistics."""

from __future__ import annotations

import math
from typing import Any

import dm_env

from envkit._arguments import reads_switches, real_number
from envkit._types import Keys
from envkit.core.stateful import StageWrapper
from envkit.core.wrapper import freeze
from envkit.errors import blaming
from envkit.specs.bounds import is_continuous
from envkit.specs.structure import Path, Structure
from envkit.transforms.normalizing import NormalizeObservation, Normalizer, NormalizeReward
from envkit.transforms.selection import chosen_paths
from envkit.transforms.statistics import RunningStatistics


class _Normalizing(StageWrapper):
    """What the two normalisers share: their arguments, their statistics, and freezing."""

    _unsaved = {"_normalizer", "frozen"}

    def _prepare(
        self,
        kind: type[Normalizer],
        field: str,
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
        self._normalizer = normalizer = kind(
            self._specs,
            field,
            paths,
            RunningStatistics() if statistics is None else statistics,
            None if clip is None else real_number(self, "clip", clip, 0),
            real_number(self, "epsilon", epsilon, math.ulp(0)),
        )
        normalizer.name, normalizer.is_shared = type(self).__name__, statistics is not None
        self._freeze(frozen)
        self._use(normalizer)
        return normalizer

    @property
    def statistics(self) -> RunningStatistics:
        """The statistics in use, to save or to share."""
        return self._normalizer.statistics

    @property
    def frozen(self) -> bool:
        """Whether the statistics are only read. Setting it also sets every normaliser inside."""
        return self._normalizer.frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        freeze(self, frozen)

    def _freeze(self, frozen: bool) -> bool:
        self._normalizer.frozen = bool(frozen)
        return True

    def _part_arguments(self) -> dict[str, Any]:
        arguments = super()._part_arguments()
        return {k: v for k, v in arguments.items() if k not in ("statistics", "frozen")}


class NormalizeObservationWrapper(_Normalizing):
    """Replaces float observations by (x - mean) / sqrt(variance + epsilon), element by element.

    Specs: float observations lose their bounds, or get those of `clip`.

    >>> from dm_env import restart, termination
    >>> from envkit.testing import fakes
    >>> source = fakes.ScriptedEnvironment([restart(1.0), termination(0, 3.0)])
    >>> env = NormalizeObservationWrapper(source)
    >>> [round(float(env.step(0).observation), 2) for _ in range(2)]
    [0.01, 1.0]

    Args:
        environment: The environment to wrap.
        keys: The leaves to normalise, integer ones too. By default, all float leaves.
        statistics: Statistics to share or carry on from. By default, new ones.
        frozen: Uses the statistics without updating them. It is also an attribute to set.
        clip: Clips the result to [-clip, clip].
        epsilon: Keeps a constant element from dividing by 0.
    """

    @reads_switches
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
            self._prepare(NormalizeObservation, "observation", paths, *options)


class NormalizeRewardWrapper(_Normalizing):
    """Divides rewards by the running deviation of the return, discounted by `discount_factor`.

    The mean is not taken away, so signs stay. Other arguments are as for
    `NormalizeObservationWrapper`.

    Specs: the reward loses its bounds, or gets those of `clip`.

    >>> from envkit.testing import fakes
    >>> env = NormalizeRewardWrapper(fakes.CountingEnvironment(), discount_factor=0)
    >>> _ = env.reset(), env.step(0)
    >>> round(float(env.step(0).reward))  # 2, over the deviation of 1 and 2.
    4
    """

    @reads_switches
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
        factor = real_number(self, "discount_factor", discount_factor, 0, 1)
        options = (statistics, frozen, clip, epsilon)
        with blaming(self, "reward"):
            paths = chosen_paths(self._specs.rewards, None)
            self._prepare(NormalizeReward, "reward", paths, *options).discount_factor = factor
