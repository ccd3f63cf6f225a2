"""Steps many of Gymnasium's environments in one bare loop, for a batch that owns their bridges."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._declarations import overrides
from envkit._types import LeafValue, TimeStep
from envkit.bridges.gym import GymWrapper
from envkit.core.wrapper import DESCRIBING, STEPPING
from envkit.specs.bounds import is_numeric
from envkit.specs.conversions.from_spaces import Codec
from envkit.specs.timesteps import FIRST, LAST, MID_ARRAY

_NUMBERS = frozenset({int, float, np.float64, np.float32})
_ONE = np.ones(1)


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


class BareLoop:
    """Steps bridges that have the specs of `model`, and of which each `has_plain_arrays`."""

    def __init__(self, model: GymWrapper) -> None:
        spec = model._codecs["observation"].spec
        self._is_dict, self._decode = type(spec) is dict, model._decode
        self._leaves = [(key, leaf.shape, leaf.dtype) for key, leaf in _by_key(spec).items()]

    def step(
        self,
        bridges: Sequence[GymWrapper],
        actions: LeafValue,
        restart: Sequence[bool],
        rewards: list[Any],
    ) -> TimeStep:
        """Does what each bridge's `step` or `reset` would, and leaves each as that would.

        Args:
            bridges: Those to step.
            actions: A valid row for each, which the sources may keep.
            restart: Those to reset.
            rewards: Grows as each source is done, so after an error its length says whose it was.
        """
        count, is_dict, ndarray = len(bridges), self._is_dict, np.ndarray
        step_types, discounts = MID_ARRAY.repeat(count), _ONE.repeat(count)
        # Each leaf's column, and what a value must be to need no reading.
        forms = []
        for key, shape, dtype in self._leaves:
            column = np.empty((count, *shape), dtype)
            forms.append((key, column, column.dtype, shape))
        _, column, dtype, shape = forms[0]
        for row, move in enumerate(self._moves(actions)):
            bridge = bridges[row]
            state = bridge.__dict__  # Faster than the attributes of an object that forwards.
            if restart[row] or state.get("_reset_next_step", True):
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
        observations = {key: column for key, column, _, _ in forms} if is_dict else column
        return TimeStep(step_types, np.array(rewards, np.float64), discounts, observations)

    def _moves(self, actions: LeafValue) -> Iterable[Any]:
        """Each row, as its source takes it."""
        if self._decode is int:
            return actions.tolist()
        return actions if actions.ndim > 1 else map(self._decode, actions)


def _write_dict(bridge: GymWrapper, observation: Any, forms: Sequence[Any], row: int) -> None:
    is_plain = type(observation) is dict and len(observation) == len(forms)
    for key, column, dtype, shape in forms:
        leaf = observation.get(key) if is_plain else None
        if type(leaf) is not np.ndarray or leaf.dtype is not dtype or leaf.shape != shape:
            observation, is_plain = bridge._observation_of(observation), True
            leaf = observation[key]
        column[row] = leaf
