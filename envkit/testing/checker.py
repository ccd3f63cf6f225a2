"""Runs an environment through the contract."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import dm_env
import numpy as np

from envkit._arguments import whole_number
from envkit._types import SpecTree, ValueTree
from envkit.bridges.adopting import adopt, from_factory
from envkit.core.bridge import Bridge
from envkit.core.record import record_of
from envkit.core.stack import layer_name
from envkit.names.resolver import is_name, resolve
from envkit.specs.bounds import NO_BOUND, bounds, default_value, is_numeric, nearest
from envkit.specs.kinds import OneHotArray
from envkit.specs.sampling import Sampler
from envkit.specs.structure import map_leaves
from envkit.testing.report import Report
from envkit.testing.value_faults import Fault, changed
from envkit.testing.watching import Ledger, Watcher, all_layers

_MAX_FAILURES_IN_A_ROW = 20
_RESET = object()


def _at_bound(spec: SpecTree, side: int) -> ValueTree:
    def extreme(_: object, leaf: Any) -> ValueTree:
        if isinstance(leaf, OneHotArray):
            return np.roll(leaf.generate_value(), -side)
        if not isinstance(leaf, dm_env.specs.BoundedArray) or not is_numeric(leaf):
            return default_value(leaf)
        bound = bounds(leaf)[side]
        return np.where(np.abs(bound.astype(float)) < NO_BOUND, bound, nearest(leaf))[()]

    return map_leaves(extreme, spec)


class _Run:
    """One pass over an environment, with the same calls for the same seed."""

    def __init__(self, environment: Any, steps: int, seed: int, fresh: bool) -> None:
        self.ledger = Ledger()
        self.episodes = 0
        self.notes: list[str] = []
        self._steps, self._rng = steps, np.random.default_rng(seed)
        if isinstance(environment, Bridge) and record_of(environment).origin is None:
            self.notes.append(
                f"{layer_name(environment)} repairs its source's dtypes, reused buffers and "
                "modified actions, so those are not reported."
            )
        watchers: list[Watcher] = []
        for layer in reversed(all_layers(environment)):
            try:
                watchers.append(Watcher(layer, self.ledger, [None, *watchers][-1], fresh))
            except Exception as error:
                message = f"its specs cannot be read: {type(error).__name__}: {error}"
                self.ledger.add(layer_name(layer), Fault("spec", "", message))
                return
        self._top = watchers[-1]
        with contextlib.ExitStack() as stack:
            for watcher in watchers:
                stack.callback(watcher.remove)
                watcher.install()
            self._drive()
        for watcher in watchers:
            watcher.check_specs()

    def _calls(self) -> Iterator[tuple[Any, str, str]]:
        """Each call's action, and the kind and context of the problem if it raises."""
        spec, top = self._top.spec.actions, self._top
        sample = Sampler(spec)
        unknown = top.running is None
        yield sample(self._rng), "protocol", "step before any reset"
        if unknown and self._last is not None and not self._last.first():
            self.notes.append(
                "the first step did not start an episode: a fault, if the environment was new. "
                "Give a factory to be sure."
            )
        yield _RESET, "exception", "reset"
        for side, name in enumerate(("minimum", "maximum")):
            for _ in range(3):
                if not top.running:
                    yield _RESET, "exception", "reset"
                yield _at_bound(spec, side), "action-at-bound", f"step with the action's {name}"
        yield _RESET, "exception", "reset"
        while True:
            if top.running:
                yield sample(self._rng), "exception", "step with a valid action"
            elif top.running is None or self.episodes % 3 == 0:
                yield _RESET, "exception", "reset"
            else:
                action = sample(self._rng) if self.episodes % 3 == 1 else None
                yield action, "protocol", "step after LAST, which must ignore its action,"

    def _drive(self) -> None:
        ledger, layer, failures = self.ledger, self._top.layer, 0
        self._last: Any = None
        for action, kind, context in self._calls():
            ledger.attempt, ledger.inner_calls = Fault(kind, "", context), 0
            try:
                timestep = layer.reset() if action is _RESET else layer.step(action)
            except Exception:  # The watcher of the layer at fault has recorded it.
                timestep = None
            self._last = timestep if isinstance(timestep, dm_env.TimeStep) else None
            failures = failures + 1 if self._last is None else 0
            self.episodes += bool(self._last is not None and self._last.last())
            ledger.step += 1
            if ledger.step >= self._steps or failures >= _MAX_FAILURES_IN_A_ROW:
                return


def _compare(first: Ledger, second: Ledger) -> None:
    """Blames the earliest value that differs, which is that of the innermost layer at fault."""
    for (step, layer, before), (_, _, after) in zip(first.trace, second.trace, strict=False):
        if names := changed(before, after):
            message = (
                "two runs with the same seed and actions differ here. Give the factory a `seed` "
                "parameter, and draw every random number from that seed."
            )
            total, first.step = first.step, step
            first.add(layer, Fault("determinism", names[0], message))
            first.step = total
            return


def _run_new(factory: Callable[..., Any], steps: int, seed: int) -> _Run:
    environment = from_factory(factory, "check", seed, insist=False, repair=False)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(getattr(environment, "close", lambda: None))
        run = _Run(environment, steps, seed, fresh=True)
        try:
            on_failure.close()
        except Exception as error:
            fault = Fault("exception", "", f"close raised {type(error).__name__}: {error}")
            run.ledger.add(layer_name(environment), fault)
    return run


def check(environment: Any, *, steps: int = 1200, seed: int = 0) -> Report:
    """Runs an environment, and reports each fault once, with the layer that introduced it.

    >>> from envkit.testing import fakes
    >>> print(check(fakes.CountingEnvironment, steps=100))
    OK: 100 steps, 3 episodes

    Args:
        environment: Any dm_env or Gymnasium environment, which is stepped and left open; or a
            name for `load`, or a function that makes one, which is built twice to check
            determinism too. If the function has a `seed` parameter, it is given `seed`.
        steps: The most calls of `reset` and `step` in a run. The default passes the end of a
            control-suite episode.
        seed: Fixes the actions.
    """
    steps, seed = whole_number("check", "steps", steps), whole_number("check", "seed", seed, 0)
    if is_name(environment):
        environment = functools.partial(resolve(environment).build, arguments={})
    is_factory = isinstance(environment, type) or (
        callable(environment) and not hasattr(environment, "step")
    )
    if is_factory:
        run = _run_new(environment, steps, seed)
        _compare(run.ledger, _run_new(environment, steps, seed).ledger)
    else:
        run = _Run(adopt(environment, "check", repair=False), steps, seed, fresh=False)
    if not run.episodes and run.ledger.step == steps:
        run.notes.append("no episode ended, so ends were not checked. Allow more steps.")
    problems = sorted(run.ledger.problems.values(), key=lambda problem: problem.step)
    return Report(problems, run.ledger.step, run.episodes, run.notes)
