"""What every batch is."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from envkit._types import RenderMode
from envkit.batch.autoreset import AutoresetMode
from envkit.batch.layer import BatchLayer
from envkit.batch.monitoring import BatchStatistics
from envkit.batch.protocol import BatchProtocol
from envkit.batch.single import as_environment
from envkit.batch.wrapping import models_of
from envkit.core.wrapper import EnvironmentWrapper
from envkit.wrappers.monitoring import EpisodeStatisticsWrapper

_P = ParamSpec("_P")


class BatchEnvironment(BatchProtocol):
    """`size` environments with the same specs, stepped together.

    Every leaf of an action or a timestep has a leading axis of `size`; the specs describe one
    member. A member restarts on the step after its LAST, and ignores its action on that step.
    FIRST rows carry reward 0 and discount 1. `members` is always indices or a boolean mask, and
    None is all of them.

    A subclass supplies `_reset` and `_step`; what they return is copied and cast to the specs.
    It may add `_infos`, `_reseed`, `_get_state` with `_set_state`, `_render` and `_close`.

    >>> import numpy as np
    >>> from dm_env import StepType, TimeStep
    >>> from envkit.specs import Array, DiscreteArray, EnvironmentSpec
    >>> class Counters(BatchEnvironment):
    ...     def __init__(self, size):
    ...         number = Array((), float)
    ...         super().__init__(EnvironmentSpec(number, DiscreteArray(3), number, number), size)
    ...         self.total = np.zeros(size)
    ...     def _reset(self, members):
    ...         self.total[members] = 0
    ...         return self.total[members]
    ...     def _step(self, actions, restart):
    ...         self.total = np.where(restart, 0, self.total + actions)
    ...         done = self.total >= 2
    ...         step_type = np.where(done, StepType.LAST, StepType.MID)
    ...         return TimeStep(step_type, actions, ~done, self.total)
    >>> batch = Counters(2)
    >>> [batch.step([1, 2]).observation.tolist() for _ in range(3)]
    [[0.0, 0.0], [1.0, 2.0], [2.0, 0.0]]
    """

    if TYPE_CHECKING:  # Undeclared here, so pyright lets an override return a dm_env.TimeStep.
        reset = BatchProtocol.reset
        step = BatchProtocol.step
        receive = BatchProtocol.receive

    def wrap(
        self, wrapper: Callable[Concatenate[Any, _P], Any], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> BatchEnvironment:
        """This batch under `wrapper(environment, *args, **kwargs)`, applied to all rows at once.

        The result equals wrapping each member, but that a normaliser keeps one set of statistics
        for them all. It takes every wrapper that is made of transforms, `EpisodeStatisticsWrapper`,
        and a subclass of `transforms.Stateful`. Any other is an `UnsupportedError`.
        """
        batch = self
        for model in models_of(self, wrapper, args, kwargs):
            batch = (_Counted if isinstance(model, EpisodeStatisticsWrapper) else _Wrapped)(
                batch, model
            )
        return batch

    def as_environment(self) -> EnvironmentWrapper:
        """A batch of one as a plain dm_env."""
        return as_environment(self)

    def to_gymnasium(
        self, render_mode: RenderMode | None = None, autoreset_mode: AutoresetMode = "NextStep"
    ) -> Any:
        """This batch as a `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""
        from envkit.batch.to_vector import VectorAdapter

        return VectorAdapter(self, render_mode, autoreset_mode)

    def to_sb3(self, render_mode: RenderMode | None = None) -> Any:
        """This batch as a `VecEnv` of Stable-Baselines3 (extra `sb3`).

        A member restarts on the step that ends its episode. Its info then has
        `terminal_observation`, and `TimeLimit.truncated` tells a truncation.
        """
        from envkit.batch.to_sb3 import to_sb3

        return to_sb3(self, render_mode)


class _Wrapped(BatchLayer, BatchEnvironment):
    """What `wrap` returns, which can be wrapped in its turn."""


class _Counted(BatchStatistics, BatchEnvironment):
    """The same, for `EpisodeStatisticsWrapper`."""
