"""Wrappers that make sensors and motors unreliable, element by element."""

from __future__ import annotations

import dm_env

from envkit._arguments import real_number, whole_number
from envkit._types import Keys
from envkit.core.layer import Layer
from envkit.transforms.noise import Gaussian, Outage


class _Noisy(Layer):
    _field: str

    def __init__(
        self,
        environment: dm_env.Environment,
        std: float,
        keys: Keys = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        deviation = real_number(self, "std", std, 0)
        self._use(Gaussian, self._field, deviation, keys, seed=seed)


class ObservationNoiseWrapper(_Noisy):
    """Adds Gaussian noise of deviation `std` to continuous observations, which lose their bounds.

    `keys` chooses the leaves. By default, all but masks of legal actions. `seed` fixes the random
    draws.

    Specs: those leaves lose their bounds.

    >>> from envkit.testing import fakes
    >>> env = ObservationNoiseWrapper(fakes.ContinuousEnvironment(), 0.1, seed=0)
    >>> 0 < abs(env.reset().observation.item()) < 0.5
    True
    """

    _field = "observation"


class ActionNoiseWrapper(_Noisy):
    """Adds Gaussian noise of deviation `std` to continuous actions, within their bounds.

    `keys` chooses the leaves, and `seed` fixes the random draws.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.ContinuousEnvironment(bounded=True)
    >>> env = ActionNoiseWrapper(source, 0.1, seed=0)
    >>> _ = env.reset(), env.step([0.0])
    >>> 0 < abs(source.actions[0].item()) < 0.5
    True
    """

    _field = "action"


class _Failing(Layer):
    _field: str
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
        self._use(Outage, self._field, chance, length, self._holds, keys, seed=seed)


class DroppedObservationWrapper(_Failing):
    """With `probability`, an element of the observation reads 0 for `steps` steps.

    `keys` chooses the leaves. By default, all but masks of legal actions. `seed` fixes the random
    draws.

    Specs: the observation's bounds widen to hold 0.

    >>> import envkit
    >>> env = DroppedObservationWrapper(envkit.load("gym:Pendulum-v1", seed=0), probability=1)
    >>> _ = env.reset()
    >>> env.step([0]).observation.tolist()
    [0.0, 0.0, 0.0]
    """

    _field = "observation"


class StuckObservationWrapper(_Failing):
    """With `probability`, an element of the observation keeps its last value for `steps` steps.

    `keys` chooses the leaves. By default, all but masks of legal actions. `seed` fixes the random
    draws.

    Specs: unchanged.

    >>> from dm_env import restart, termination
    >>> from envkit.testing import fakes
    >>> source = fakes.ScriptedEnvironment([restart(1.0), termination(0, 3.0)])
    >>> env = StuckObservationWrapper(source, probability=1)
    >>> [float(env.step(0).observation) for _ in range(2)]
    [1.0, 1.0]
    """

    _field = "observation"
    _holds = True


class DroppedActionWrapper(_Failing):
    """With `probability`, an element of the action is the valid value nearest 0 for `steps`.

    `keys` chooses the leaves, and `seed` fixes the random draws.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.ContinuousEnvironment(0)
    >>> env = DroppedActionWrapper(source, probability=1)
    >>> _ = env.reset(), [env.step(action) for action in (1.0, 2.0)]
    >>> [float(action) for action in source.actions]
    [0.0, 0.0]
    """

    _field = "action"


class StuckActionWrapper(_Failing):
    """With `probability`, an element of the action keeps its last value for `steps` steps.

    `keys` chooses the leaves, and `seed` fixes the random draws.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.ContinuousEnvironment(0)
    >>> env = StuckActionWrapper(source, probability=1)
    >>> _ = env.reset(), [env.step(action) for action in (1.0, 2.0)]
    >>> [float(action) for action in source.actions]
    [1.0, 1.0]
    """

    _field = "action"
    _holds = True
