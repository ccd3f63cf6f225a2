"""The bridge of a plain dm_env."""

from __future__ import annotations

from typing import Any

from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.bridges.saving.plain_state import load_dm_env, save_dm_env
from envkit.core.bridge import Bridge
from envkit.specs.timesteps import as_first, like


class DmEnvWrapper(Bridge):
    """Makes any dm_env keep envkit's contract.

    It casts what the source returns to the dtypes declared, copies it, reads loose actions
    such as lists, and starts episodes itself. A wrong shape or structure is an error.
    A snapshot saves the source's attributes, unless it has `snapshot` and `restore` of its own.
    It refuses these by name:

    - anything that cannot be copied, such as a file, a lock or a running Python generator;
    - a class with `__slots__` or a compiled base, a weak reference, and dm_control's `Physics`;
    - a closure that is kept in a container, or that holds more than constants and the environment;
    - at `restore`, a closure whose variable has been assigned anew.

    For such a class, write `snapshot()` and `restore(snapshot)`, and envkit calls those.

    A restore puts copies in the attributes. So anything else that held one of those objects keeps
    the old one, and `is` no longer matches it, except for enums and bare `object()` markers. Arrays
    that shared memory share it again. A `set` may come back in another order, so sort it before you
    iterate.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> source = fakes.ContinuousEnvironment()
    >>> env = DmEnvWrapper(source)
    >>> _ = env.reset(), env.step([1])
    >>> source.actions
    [array([1.], dtype=float32)]
    """

    _reads_values = True

    def _step_source(self, action: ValueTree) -> TimeStep:
        return self._environment.step(self._read_action(action, ()))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return as_first(timestep, self._read_observation(timestep.observation, ()))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        step_type = timestep.step_type
        return like(
            timestep,
            step_type if type(step_type) is StepType else StepType(step_type),
            self._read_reward(timestep.reward, ()),
            self._read_discount(timestep.discount, ()),
            self._read_observation(timestep.observation, ()),
        )

    def _as_given(self, result: Any, is_reset: bool) -> dict[str, Any]:
        fields = (
            ("observation",)
            if result.step_type == StepType.FIRST
            else ("observation", "reward", "discount")
        )
        return {field: getattr(result, field) for field in fields}

    def _save_inside(self) -> Any:
        return save_dm_env(self, self._environment)

    def _load_inside(self, state: Any) -> None:
        load_dm_env(self._environment, state)
