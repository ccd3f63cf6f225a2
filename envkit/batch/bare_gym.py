"""Steps members that are a `GymWrapper` and nothing more, so that a batch reads values once.

Reading each member's values into its spec costs a third as much as a CartPole step, and the
batch reads the stacked values anyway. A wrapper rules this path out, and so does an override,
or a patch made in the factory or through `call`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit.batch.base import FIRST, LAST, MID
from envkit.specs.bounds import is_numeric
from envkit.wrappers.gym_wrapper import GymWrapper

_STOCK = {name: getattr(GymWrapper, name) for name in ("step", "_step_source", "_on_step")}


def is_bare(member: Any) -> bool:
    if not isinstance(member, GymWrapper) or member._encode is not None:
        return False
    observations = member.observation_spec()
    return (
        isinstance(observations, Array)
        and is_numeric(observations)
        and all(getattr(getattr(member, k), "__func__", None) is v for k, v in _STOCK.items())
    )


def step_bare(
    members: Sequence[Any], restarts: list[bool], actions: list[Any], add: Callable[[Any], None]
) -> None:
    """Adds each member's timestep, unread. The actions are valid, and the members' own."""
    for member, restart, action in zip(members, restarts, actions, strict=True):
        if restart or not member._running:
            add((FIRST, 0.0, 1.0, member.reset()[3]))
            continue
        result = member._environment.step(member._decode(action))
        if len(result) != 5:
            result = member._from_old_step(result)
        observation, reward, terminated, truncated, member._info = result
        if type(observation) is np.ndarray:
            observation = observation.copy()  # The next member may write to the same buffer.
        if terminated or truncated:
            member._running = False
            add((LAST, reward, 0.0 if terminated else 1.0, observation))
        else:
            add((MID, reward, 1.0, observation))
