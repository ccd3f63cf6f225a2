"""The bridge of a plain dm_env."""

from __future__ import annotations

from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.core.bridge import Bridge
from envkit.specs.timesteps import as_first, like, plain

_new_tuple = tuple.__new__


class DmEnvWrapper(Bridge):
    """Makes any dm_env keep envkit's contract.

    It casts what the source returns to the dtypes declared, copies it, reads loose actions
    such as lists, and starts episodes itself. A wrong shape or structure is an error.
    """

    def _step_source(self, action: ValueTree) -> TimeStep:
        return self._environment.step(self._read_action(action, ()))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return as_first(timestep, self._read_observation(timestep.observation, ()))

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if type(timestep) is not TimeStep:
            return like(timestep, *DmEnvWrapper._on_step(self, plain(timestep)))
        observation = self._read_observation(timestep[3], ())
        reward = self._read_reward(timestep[1], ())
        discount = self._read_discount(timestep[2], ())
        step_type = timestep[0] if type(timestep[0]) is StepType else StepType(timestep[0])
        return _new_tuple(TimeStep, (step_type, reward, discount, observation))

    def _instead_of_snapshots(self) -> str:
        if type(self) is not DmEnvWrapper:  # A suite's source is not the user's to change.
            return super()._instead_of_snapshots()
        return "Give it snapshot() and restore(snapshot), or use envkit.models.Simulator."
