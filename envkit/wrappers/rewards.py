"""Wrappers that change rewards."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit import transforms
from envkit._arguments import reads_switches, real_number
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.core.layer import Layer, TransformWrapper
from envkit.core.stack import info_entry
from envkit.errors import SpecError
from envkit.specs.bounds import is_numeric
from envkit.specs.reading import LeafReader
from envkit.transforms.functions import Map
from envkit.transforms.rewards import Backtracking, Threshold


class ScaleRewardWrapper(TransformWrapper):
    """Multiplies rewards, and their bounds, by `scale`.

    Specs: the reward's bounds are multiplied. Integers become float64.

    >>> from envkit.testing import fakes
    >>> env = ScaleRewardWrapper(fakes.CountingEnvironment(), 0.5)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(2)]
    [0.5, 1.0]
    """

    def __init__(self, environment: dm_env.Environment, scale: float) -> None:
        super().__init__(environment, reward=lambda spec: transforms.Scale(spec, scale))


class ClipRewardWrapper(TransformWrapper):
    """Clips rewards between `minimum` and `maximum`.

    Specs: the reward's bounds are clipped. Integers become float64.

    >>> from envkit.testing import fakes
    >>> env = ClipRewardWrapper(fakes.CountingEnvironment(), 0, 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(3)]
    [1.0, 2.0, 2.0]
    """

    def __init__(
        self, environment: dm_env.Environment, minimum: float = -1.0, maximum: float = 1.0
    ) -> None:
        super().__init__(environment, reward=lambda spec: transforms.Clip(spec, minimum, maximum))


class SignRewardWrapper(TransformWrapper):
    """Keeps only the sign of rewards: -1, 0 or 1.

    Specs: the reward's bounds are within -1 and 1.

    >>> from envkit.testing import fakes
    >>> env = SignRewardWrapper(fakes.CountingEnvironment())
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(2)]
    [1.0, 1.0]
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, reward=transforms.Sign)


def require_scalar_reward(wrapper: EpisodeWrapper) -> Any:
    """The wrapper's inner reward spec, which must be one number."""
    spec = wrapper.environment.reward_spec()
    if not isinstance(spec, Array) or spec.shape or not is_numeric(spec):
        error = SpecError(f"expected one number, got {spec!r}", "Sum it with MapRewardWrapper.")
        raise error.within(wrapper, "reward")
    return spec


class SparseRewardWrapper(EpisodeWrapper):
    """Pays 1 on each step whose info entry `key` is true, and 0 on the others.

    Specs: the reward is from 0 to 1.

    >>> from dm_env import restart, termination, transition
    >>> from envkit.testing import fakes
    >>> steps = [restart(0.0), transition(-5, 0.0), termination(-5, 0.0)]
    >>> source = fakes.ScriptedEnvironment(steps, infos=[{"success": n > 1} for n in range(3)])
    >>> env = SparseRewardWrapper(source)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(2)]
    [0.0, 1.0]
    """

    def __init__(self, environment: dm_env.Environment, key: str = "success") -> None:
        super().__init__(environment)
        self._key = key
        inner = require_scalar_reward(self)
        self._flag = LeafReader(Array((), np.float64), (f"info[{key!r}]",))
        self._set_specs(rewards=BoundedArray((), inner.dtype, 0, 1, inner.name))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        achieved = self._flag.read_reward(info_entry(self, self._key)) != 0
        return timestep._replace(reward=self._reward_spec.dtype.type(achieved))


class ThresholdRewardWrapper(Layer):
    """Pays 1 the first time in an episode that the reward reaches `threshold`, and 0 otherwise.

    Specs: the reward is from 0 to 1.

    >>> from envkit.testing import fakes
    >>> env = ThresholdRewardWrapper(fakes.CountingEnvironment(), 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(3)]
    [0.0, 1.0, 0.0]
    """

    def __init__(self, environment: dm_env.Environment, threshold: float) -> None:
        super().__init__(environment)
        level = real_number(self, "threshold", threshold)
        require_scalar_reward(self)
        self._use(Threshold, level)


class MapRewardWrapper(TransformWrapper):
    """Replaces each reward by `function(reward)`.

    `spec` and `batched` are as for `MapObservationWrapper`.

    Specs: the reward's is `spec`, or is inferred, with no bounds.

    >>> from envkit.testing import fakes
    >>> env = MapRewardWrapper(fakes.CountingEnvironment(), lambda reward: reward**2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(3)]
    [1.0, 4.0, 9.0]
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        function: Callable[[ValueTree], ValueTree],
        spec: SpecTree = None,
        *,
        batched: bool = False,
    ) -> None:
        super().__init__(
            environment, reward=lambda inner: Map(inner, function, spec, batched=batched)
        )


class AllowBacktrackingWrapper(Layer):
    """Pays only for raising the episode's best total reward, so that going back costs nothing.

    Specs: rewards are at least 0.

    >>> from dm_env import restart, termination, transition
    >>> from envkit.testing import fakes
    >>> steps = [restart(0.0), transition(2, 0.0), transition(-2, 0.0), termination(3, 0.0)]
    >>> env = AllowBacktrackingWrapper(fakes.ScriptedEnvironment(steps))
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(3)]
    [2.0, 0.0, 1.0]
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment)
        require_scalar_reward(self)
        self._use(Backtracking)
