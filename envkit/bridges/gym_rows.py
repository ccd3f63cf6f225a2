"""Steps many of Gymnasium's environments in one bare loop, for a batch that owns their bridges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._declarations import overrides
from envkit._types import LeafValue, TimeStep
from envkit.bridges.gym import GymWrapper
from envkit.core.wrapper import DESCRIBING, STEPPING
from envkit.specs.bounds import is_numeric
from envkit.specs.from_spaces import Codec
from envkit.specs.step_types import FIRST, LAST, MID

_NUMBERS = frozenset({int, float, np.float64, np.float32})
_MID, _ONE = np.array([MID], np.int8), np.ones(1)


def has_plain_arrays(bridge: Any) -> bool:
    """Whether it is a stock `GymWrapper` that takes one array, and gives one or a dict of them."""
    if not isinstance(bridge, GymWrapper) or overrides(bridge, GymWrapper, *STEPPING, *DESCRIBING):
        return False
    observations, actions = bridge._codecs["observation"], bridge._codecs["action"]
    leaves = (*_by_key(observations.spec).values(), actions.spec)
    paid = bridge._reward_spec, bridge._discount_spec
    return (
        vars(bridge).keys().isdisjoint(STEPPING)
        and all(isinstance(leaf, Array) and is_numeric(leaf) for leaf in leaves)
        and not (observations.encodes or actions.encodes)
        and type(actions).decode in (Codec.decode, int)
        and all(isinstance(x, Array) and (x.shape, x.dtype) == ((), np.float64) for x in paid)
    )


def _by_key(observation: Any) -> dict[Any, Any]:
    return observation if type(observation) is dict and observation else {None: observation}


def step_all(
    bridges: Sequence[GymWrapper], actions: LeafValue, restart: Sequence[bool], rewards: list[Any]
) -> TimeStep:
    """Does what each bridge's `step` or `reset` would, and leaves each as that would.

    Args:
        bridges: Each `has_plain_arrays`.
        actions: A valid row for each, which the sources may keep.
        restart: Those to reset.
        rewards: Grows as each source is done, so after an error its length says whose that was.
    """
    count, spec, decode = len(bridges), bridges[0]._codecs["observation"].spec, bridges[0]._decode
    step_types, discounts, ndarray = _MID.repeat(count), _ONE.repeat(count), np.ndarray
    columns = {key: np.empty((count, *x.shape), x.dtype) for key, x in _by_key(spec).items()}
    # For each leaf, what a value must be to need no reading.
    forms = [(key, x, x.dtype, x.shape[1:]) for key, x in columns.items()]
    is_dict, (_, column, dtype, shape) = type(spec) is dict, forms[0]
    moves = (
        actions.tolist() if decode is int else actions if actions.ndim > 1 else map(decode, actions)
    )
    for row, (bridge, move, restarts) in enumerate(zip(bridges, moves, restart, strict=True)):
        state = bridge.__dict__  # Faster than the attributes of an object that forwards.
        if restarts or state.get("_reset_next_step", True):
            observation, reward, step_types[row] = bridge.reset().observation, 0.0, FIRST
        else:
            result = state["_environment"].step(move)
            if len(result) != 5:
                result = bridge._from_old_step(result)
            observation, reward, terminated, truncated, state["_last_info"] = result
            if terminated or truncated:
                state["_reset_next_step"], step_types[row] = True, LAST
                discounts[row] = not terminated
        # Each observation is written at once, since sources may share a buffer.
        if is_dict:
            _write_dict(bridge, observation, forms, row)
        elif (
            type(observation) is ndarray
            and observation.dtype is dtype
            and observation.shape == shape
        ):
            column[row] = observation
        else:
            column[row] = bridge._observation_of(observation)
        rewards.append(reward if type(reward) in _NUMBERS else bridge._reward_of(reward))
    observations = columns if is_dict else column
    return TimeStep(step_types, np.array(rewards, np.float64), discounts, observations)


def _write_dict(bridge: GymWrapper, observation: Any, forms: Sequence[Any], row: int) -> None:
    is_plain = type(observation) is dict and len(observation) == len(forms)
    for key, column, dtype, shape in forms:
        leaf = observation.get(key) if is_plain else None
        if type(leaf) is not np.ndarray or leaf.dtype is not dtype or leaf.shape != shape:
            observation, is_plain = bridge._observation_of(observation), True
            leaf = observation[key]
        column[row] = leaf
