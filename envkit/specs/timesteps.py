"""Step types as arrays hold them, and timesteps of types other than dm_env's.

DrQ-v2's timestep, for one, has a fifth field. So fields are read by name: the order may differ, and
some types take no number as an index.
"""

from __future__ import annotations

from typing import Any

import dm_env
import numpy as np
from dm_env import StepType

from envkit._types import TimeStep, ValueTree

# Plain ints: NumPy compares arrays with them several times faster than with an enum.
FIRST, MID, LAST = map(int, (StepType.FIRST, StepType.MID, StepType.LAST))
# As arrays, which NumPy need not convert for each operation.
FIRST_ARRAY, MID_ARRAY, LAST_ARRAY = (np.array(x, np.int8) for x in (FIRST, MID, LAST))
STEP_TYPE = dm_env.specs.BoundedArray((), np.int8, FIRST, LAST, "step_type")

_NEEDED = (*TimeStep._fields, "first", "mid", "last", "_replace")


def is_timestep(value: object) -> bool:
    """Whether it can stand for a `dm_env.TimeStep`."""
    return isinstance(value, TimeStep) or all(hasattr(value, name) for name in _NEEDED)


def has_fields(value: object) -> bool:
    """Whether it has dm_env's four fields, which is all that `plain` needs."""
    return all(hasattr(value, name) for name in TimeStep._fields)


def plain(timestep: TimeStep) -> TimeStep:
    """dm_env's own, without any further fields."""
    return TimeStep(timestep.step_type, timestep.reward, timestep.discount, timestep.observation)


def like(
    model: TimeStep, step_type: Any, reward: ValueTree, discount: ValueTree, observation: ValueTree
) -> TimeStep:
    """These four fields, with the type and any further fields of `model`."""
    timestep = tuple.__new__(TimeStep, (step_type, reward, discount, observation))
    if type(model) is TimeStep or not is_timestep(model):
        return timestep
    return model._replace(**timestep._asdict())


def as_first(model: TimeStep, observation: ValueTree) -> TimeStep:
    """`dm_env.restart`, with the type and any further fields of `model`."""
    return like(model, StepType.FIRST, None, None, observation)


def with_observation(timestep: TimeStep, observation: ValueTree) -> TimeStep:
    """As a plain timestep's `_replace`, in a third of the time."""
    step_type, reward, discount, _ = timestep
    return tuple.__new__(TimeStep, (step_type, reward, discount, observation))
