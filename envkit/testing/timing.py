"""Times each layer of a stack while the whole stack runs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from envkit.core.bridge import Bridge
from envkit.core.stack import layers, value_specs
from envkit.specs.masks import LegalMoves
from envkit.specs.sampling import Sampler
from envkit.testing.checking.listening import listening


class _Clock:
    """Adds up the time inside one layer's `step` and `reset`, the layers beneath included."""

    def __init__(self) -> None:
        self.seconds, self.calls = 0.0, 0

    def timed(self, call: Callable[[], Any], *_: object) -> Any:
        started = time.perf_counter()
        try:
            return call()
        finally:
            self.seconds += time.perf_counter() - started
            self.calls += 1


@contextlib.contextmanager
def _clocked(layer: Any) -> Iterator[_Clock]:
    clock = _Clock()
    with listening(layer, "step", clock.timed), listening(layer, "reset", clock.timed):
        yield clock


class _Idle:
    def step(self) -> None:
        pass


def _cost_of_a_clock(calls: int = 2000) -> tuple[float, float]:
    """The seconds that one timed call adds to the layer that makes it, and to its own."""
    idle = _Idle()
    with _clocked(idle) as clock:
        started = time.perf_counter()
        for _ in range(calls):
            idle.step()
        total = time.perf_counter() - started
    return (total - clock.seconds) / calls, clock.seconds / calls


def own_seconds(environment: Any, steps: int) -> list[tuple[str, float]]:
    """Each layer's name and mean time for one step of the stack, innermost first."""
    stack = layers(environment)
    source = stack[-1].environment if isinstance(stack[-1], Bridge) else None
    if hasattr(source, "step"):
        stack.append(source)
    actions, rng = value_specs(environment).actions, np.random.default_rng(0)
    draw, legal = Sampler(actions), LegalMoves(actions)

    def after(timestep: Any) -> Any:
        return environment.step(legal.keep(draw(rng), timestep.observation, rng))

    timestep = after(environment.reset())  # Some layers do work once.
    with contextlib.ExitStack() as exits:
        clocks = [exits.enter_context(_clocked(layer)) for layer in stack]
        for _ in range(steps):
            timestep = after(timestep)
    (outside, inside), found = _cost_of_a_clock(), []
    for layer, clock, inner in zip(stack, clocks, [*clocks[1:], _Clock()], strict=True):
        named = getattr(layer, "unwrapped", layer) if layer is source else layer
        own = clock.seconds - inner.seconds - inner.calls * outside - clock.calls * inside
        found.append((type(named).__name__, max(own, 0) / steps))
    return found[::-1]
