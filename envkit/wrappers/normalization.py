"""Wrappers that normalise by running statistics."""

from __future__ import annotations

from typing import Any

import dm_env

from envkit._arguments import reads_switches, real_number, switch
from envkit._types import Keys
from envkit.core.layer import Layer
from envkit.core.wrapper import freeze
from envkit.errors import blaming
from envkit.specs.masks import is_mask
from envkit.specs.structure import path_name
from envkit.transforms.links import Link
from envkit.transforms.normalizing import NormalizeObservation, NormalizeReward
from envkit.transforms.statistics import RunningStatistics, prepare_statistics


class _Normalizing(Layer):
    """What the two normalisers share: their statistics, and freezing."""

    _unsaved = {"frozen"}

    def _start(self, link: Link, statistics: RunningStatistics | None, frozen: bool) -> None:
        self.statistics = RunningStatistics() if statistics is None else statistics
        link.frozen, link.owns_statistics = frozen, statistics is None

    @property
    def statistics(self) -> Any:
        """The `RunningStatistics` in use, to save, to share or to replace."""
        return self._links[0].statistics

    @statistics.setter
    def statistics(self, statistics: RunningStatistics) -> None:
        if not isinstance(statistics, RunningStatistics):
            raise TypeError(
                f"{type(self).__name__}: statistics must be a RunningStatistics, got "
                f"{statistics!r:.60}. Read a file with RunningStatistics.load."
            )
        (link,) = self._links
        shapes = {leaf.path: leaf.shape for leaf in link.transform.leaves}
        for path, leaf in link.transform.structure.items():
            if is_mask(path) and path_name(path) in statistics.moments:  # As 0.2.0 stored them.
                shapes[path] = leaf.shape
        with blaming(self, link.transform.field):
            prepare_statistics(statistics, shapes)
        link.statistics, link.owns_statistics = statistics, False

    @property
    def frozen(self) -> bool:
        """Whether the statistics are only read. Setting it also sets every normaliser inside."""
        return self._links[0].frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        freeze(self, frozen)

    def _freeze(self, frozen: bool) -> bool:
        self._links[0].frozen = switch(self, "frozen", frozen)
        return True

    def _part_arguments(self) -> dict[str, Any]:
        arguments = super()._part_arguments()
        return {k: v for k, v in arguments.items() if k not in ("statistics", "frozen")}


class NormalizeObservationWrapper(_Normalizing):
    """Replaces float observations by (x - mean) / sqrt(variance + epsilon), element by element.

    An element that is NaN or infinite passes on. If the wrapper is frozen while its own statistics
    are empty, `reset` raises an error.

    Specs: float observations lose their bounds, or get those of `clip`.

    >>> from dm_env import restart, termination
    >>> from envkit.testing import fakes
    >>> source = fakes.ScriptedEnvironment([restart(1.0), termination(0, 3.0)])
    >>> env = NormalizeObservationWrapper(source)
    >>> [round(float(env.step(0).observation), 2) for _ in range(2)]
    [0.0, 1.0]

    Args:
        environment: The environment to wrap.
        keys: The leaves to normalise, integer ones too. By default, all float leaves but masks of
            legal actions.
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
        self._start(self._use(NormalizeObservation, keys, self, clip, epsilon), statistics, frozen)


class NormalizeRewardWrapper(_Normalizing):
    """Divides rewards by the running deviation of the return, discounted by `discount_factor`.

    The mean is not taken away, so signs stay. `statistics`, `frozen`, `clip` and `epsilon` are as
    for `NormalizeObservationWrapper`.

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
        self._start(self._use(NormalizeReward, factor, self, clip, epsilon), statistics, frozen)
