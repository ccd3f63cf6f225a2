"""Steps many of Gymnasium's environments in one bare loop, for a batch that owns their bridges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._declarations import overrides
from envkit._types import LeafValue
from envkit.bridges.gym import GymWrapper
from envkit.core.wrapper import DESCRIBING, STEPPING
from envkit.specs.bounds import is_numeric
from envkit.specs.from_spaces import Codec
from envkit.specs.step_types import FIRST, LAST, MID

_FLOATS = frozenset({float, np.float64, np.float32})


def has_plain_arrays(bridge: Any) -> bool:
    """Whether it is a stock `GymWrapper` with one array each way, and one number for a reward."""
    return (
        isinstance(bridge, GymWrapper)
        and not overrides(bridge, GymWrapper, *STEPPING, *DESCRIBING)
        and all(
            isinstance(c.spec, Array) and is_numeric(c.spec) and not c.encodes
            for c in bridge._codecs.values()
        )
        and not bridge.reward_spec().shape
        and type(bridge._codecs["action"]).decode in (Codec.decode, int)
    )


def step_all(
    bridges: Sequence[GymWrapper],
    actions: LeafValue,
    restart: Sequence[bool],
    out: Sequence[LeafValue],
    rewards: list[float],
) -> list[tuple[int, bool]]:
    """Does what each bridge's `step` or `reset` would, and leaves each as that would.

    Args:
        bridges: Each `has_plain_arrays`.
        actions: A valid row for each, which the sources may keep.
        restart: Those to reset.
        out: The four arrays of the timestep. Each observation is written at once, since sources
            may share a buffer.
        rewards: Grows as each source is done, so after an error its length says whose that was.

    Returns:
        Each row that is FIRST or LAST, and whether it is FIRST.
    """
    step_types, paid, discounts, observations = out
    step_types.fill(MID)
    discounts.fill(1)
    leaf, decode = bridges[0]._codecs["observation"].spec, bridges[0]._decode
    shape, dtype, ndarray, floats, boundaries = leaf.shape, leaf.dtype, np.ndarray, _FLOATS, []
    moves = (
        actions.tolist() if decode is int else actions if actions.ndim > 1 else map(decode, actions)
    )
    for row, (bridge, move, restarts) in enumerate(zip(bridges, moves, restart, strict=True)):
        state = bridge.__dict__  # Faster than the attributes of an object that forwards.
        if restarts or state.get("_reset_next_step", True):
            observation, reward, step_types[row] = bridge.reset().observation, 0.0, FIRST
            boundaries.append((row, True))
        else:
            result = state["_environment"].step(move)
            if len(result) != 5:
                result = bridge._from_old_step(result)
            observation, reward, terminated, truncated, state["_last_info"] = result
            if terminated or truncated:
                state["_reset_next_step"], step_types[row], discounts[row] = (
                    True,
                    LAST,
                    not terminated,
                )
                boundaries.append((row, False))
            if (
                type(observation) is not ndarray
                or observation.dtype is not dtype
                or observation.shape != shape
            ):
                observation = bridge._observation_of(observation)
        observations[row] = observation
        rewards.append(reward if type(reward) in floats else bridge._reward_of(reward))
    paid[:] = rewards
    return boundaries
