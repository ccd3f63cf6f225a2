"""Gives an environment other random draws, in mid-episode."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from envkit.bridges.gym import GymWrapper
from envkit.core.bridge import Bridge, never_rebuilt
from envkit.core.walking import walk
from envkit.core.wrapper import reseeder


def redraw(environment: Any, rng: np.random.Generator) -> None:
    """Restarts the stack's generators from `rng`, so that a snapshot's future is not foreseen."""
    with contextlib.ExitStack() as stack:
        for bridge in walk(environment):
            if isinstance(bridge, Bridge):  # A new source would not be in mid-episode.
                stack.enter_context(never_rebuilt(bridge))
        reseeder(environment)(int(rng.integers(2**32)))
    for bridge in walk(environment):
        if isinstance(bridge, GymWrapper):  # Its source is given a seed only at the next reset.
            for layer in walk(bridge.environment):
                restart_generators(getattr(layer, "__dict__", {}).values(), rng)


def restart_generators(objects: Iterable[Any], rng: np.random.Generator) -> None:
    """Seeds each generator among `objects` in place, so that all who hold it follow."""
    for item in objects:
        if isinstance(item, np.random.Generator):
            item.bit_generator.state = type(item.bit_generator)(rng.integers(2**32)).state
        elif isinstance(item, (np.random.RandomState, random.Random, gymnasium.Space)):
            item.seed(int(rng.integers(2**32)))
