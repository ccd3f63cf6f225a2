"""What a layer without state does to each field of a step."""

from __future__ import annotations

from typing import NamedTuple

from dm_env import StepType

from envkit._types import TimeStep
from envkit.errors import SpecError
from envkit.specs.structure import ValueFunction
from envkit.specs.timesteps import like

_FIRST = StepType.FIRST
_new_tuple = tuple.__new__


class FieldFunctions(NamedTuple):
    """A function of (value, lead) for each field, or None where there is nothing to do."""

    observation: ValueFunction | None
    action: ValueFunction | None
    reward: ValueFunction | None
    discount: ValueFunction | None

    def observe(self, owner: object, timestep: TimeStep) -> TimeStep:
        """One environment's timestep, of any step type and any class, through the functions."""
        observe, pay, weigh = self.observation, self.reward, self.discount
        step_type, observation = timestep.step_type, timestep.observation
        if type(step_type) is not StepType:
            step_type = StepType(step_type)
        field = "observation"
        try:
            observation = observation if observe is None else observe(observation, ())
            if step_type is _FIRST:
                reward = discount = None
            else:
                field = "reward"
                reward = timestep.reward if pay is None else pay(timestep.reward, ())
                field = "discount"
                discount = timestep.discount if weigh is None else weigh(timestep.discount, ())
        except SpecError as error:
            error.within(owner, field)
            raise
        if type(timestep) is not TimeStep:
            return like(timestep, step_type, reward, discount, observation)
        return _new_tuple(TimeStep, (step_type, reward, discount, observation))
