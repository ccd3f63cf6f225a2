"""Timesteps of types other than dm_env's, such as DrQ-v2's, which has a fifth field.

Their fields are read by name: the order may differ, and some take no number as an index.
"""

from __future__ import annotations

from typing import Any

from dm_env import StepType

from envkit._types import TimeStep, ValueTree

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


def with_field(timestep: TimeStep, place: int, value: Any) -> TimeStep:
    """As a plain timestep's `_replace`, in a third of the time."""
    fields = [*timestep]
    fields[place] = value
    return tuple.__new__(TimeStep, fields)
