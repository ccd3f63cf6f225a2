"""One pass of the checker over one environment."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from envkit._types import ValueTree
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.bridge import Bridge, as_given
from envkit.core.episode import has_ended
from envkit.core.stack import layer_name, source_name
from envkit.specs.masks import keep_to_masks, masks_in
from envkit.specs.timesteps import is_timestep
from envkit.testing.checking.actions import Actions
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.listening import call_heard
from envkit.testing.checking.own_transforms import add_transform_faults
from envkit.testing.checking.restarts import Restarts
from envkit.testing.checking.source_watcher import SourceWatcher
from envkit.testing.checking.value_faults import Fault
from envkit.testing.checking.watching import Tracer, Watcher, all_layers

MAX_FAILURES_IN_A_ROW = 20
_RESET = object(), "exception", "reset"
# Each call's action, and the kind and context of the problem if it raises.
Calls = Iterator[tuple[Any, str, str]]


class Run:
    """Watches a stack while it makes some calls. They are the same for the same seed.

    Without `checks` it only takes their trace, to compare with another run's.

    Attributes:
        watchers: Innermost first. None are left if some layer's specs cannot be read.
    """

    def __init__(self, environment: Any, seed: int, fresh: bool, checks: bool = True) -> None:
        self.ledger, self.episodes, self._checks = Ledger(), 0, checks
        self.notes: list[str] = []
        self._rng = np.random.default_rng(seed)
        self._last: Any = None
        self.watchers: list[Any] = []
        kind = Watcher if checks else Tracer
        for layer in reversed(all_layers(environment)):
            try:
                self.watchers.append(kind(layer, self.ledger, [None, *self.watchers][-1], fresh))
            except Exception as error:
                message = f"its specs cannot be read: {type(error).__name__}: {error}"
                self.ledger.add(layer_name(layer), Fault("spec", "", message))
                self.watchers.clear()
                return
        self._top = self.watchers[-1]
        self._actions = Actions(self._top.spec.actions)
        self._info, self._action_masks = dict, None
        with contextlib.suppress(Exception):
            self._info = getattr(environment, "get_info", dict)
            self._action_masks = getattr(environment, "unwrapped", environment).action_masks

    def play(self, calls: Callable[[Run], Calls], steps: int) -> Run:
        """Makes at most `steps` of the calls."""
        if not self.watchers:
            return self
        with contextlib.ExitStack() as stack:
            for watcher in self.watchers:
                stack.enter_context(watcher.installed())
            if self._checks:
                stack.enter_context(self._checking())
            self._drive(itertools.islice(calls(self), steps))
        return self

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        """The checks that belong to no one call of a layer."""
        bottom = self.watchers[0]
        info = getattr(bottom.layer, "get_info", dict)
        bottom.on_timestep = restarts = Restarts(bottom.name, info, self.ledger, bottom.layer)
        with contextlib.ExitStack() as stack:
            # A plain dm_env gets a run of its own.
            if isinstance(bridge := bottom.layer, Bridge) and type(bridge) is not DmEnvWrapper:
                fields = functools.partial(as_given, bridge)
                source = SourceWatcher(
                    bridge.environment, source_name(bridge), bottom.spec, fields, self.ledger
                )
                stack.enter_context(source.installed())
            yield
        for watcher in self.watchers:
            watcher.check_specs()
        self.notes += filter(None, [restarts.note()])
        for inner, watcher in itertools.pairwise(self.watchers):
            add_transform_faults(watcher.layer, watcher.name, self.ledger, inner.observations)

    def everything(self, by_step: bool = True) -> Calls:
        """The whole contract. Without `by_step`, `reset` begins every episode after the first."""
        top = self._top
        unknown = top.running is None
        first = self._actions.random(self._rng), "protocol", "step before any reset"
        # In mid-episode, that step would test nothing, and might be an illegal move.
        is_under_way = (
            unknown and isinstance(self.watchers[0].layer, Bridge) and not has_ended(top.layer)
        )
        yield _RESET if is_under_way else first
        if unknown and self._last is not None and not self._last.first():
            self.notes.append(
                "the first step did not start an episode: a fault, if the environment was new. "
                "Give a factory to be sure."
            )
        yield _RESET
        for side, name in enumerate(("minimum", "maximum")):
            for _ in range(3):
                if not top.running:
                    yield _RESET
                action = self._legal(self._actions.corner(itertools.repeat(side)))
                yield action, "action-at-bound", f"step with the action's {name}"
        yield _RESET
        yield from self.episodes_of(self._actions.special(), by_step)

    def episodes_of(self, special: Calls, by_step: bool) -> Calls:
        """Episodes of random actions, which begin with the `special` ones."""
        while True:
            if self._top.running:
                random = self._actions.random(self._rng), "exception", "step with a valid action"
                action, kind, context = next(special, random)
                yield self._legal(action), kind, context
            elif self._top.running is None or self.episodes % 3 == 0:
                yield _RESET
            else:
                action = self._actions.random(self._rng) if self.episodes % 3 == 1 else None
                call = (
                    action,
                    "protocol",
                    "step after LAST, which must ignore its action, even None,",
                )
                yield call if by_step else _RESET

    def from_a_reset(self, by_step: bool = False) -> Calls:
        yield _RESET
        yield from self.episodes_of(iter(()), by_step)

    def _legal(self, action: ValueTree) -> ValueTree:
        """Follows the mask of the outermost layer that shows one."""
        masks: list[Any] = []
        player = None
        with contextlib.suppress(Exception):  # A fault in these is none of the contract's.
            for watcher in reversed(self.watchers):
                masks += masks_in(getattr(watcher.latest, "observation", None))
            masks += masks_in(self._info())
            if self._action_masks is not None:
                masks += masks_in({"action_masks": self._action_masks()})
            player = getattr(self._top.layer, "current_player", None) if masks else None
        if not masks:
            return action
        return keep_to_masks(self._top.spec.actions, action, masks, self._rng, player)

    def _drive(self, calls: Calls) -> None:
        ledger, layer, failures = self.ledger, self._top.layer, 0
        for action, kind, context in calls:
            ledger.attempt, ledger.inner_calls = Fault(kind, "", context), 0
            try:
                timestep = (
                    call_heard(layer, "reset")
                    if action is _RESET[0]
                    else call_heard(layer, "step", action)
                )
            except Exception:  # The watcher of the layer at fault has recorded it.
                timestep = None
            self._last = timestep if is_timestep(timestep) else None
            failures = failures + 1 if self._last is None else 0
            ledger.step += 1
            if self._last is not None and self._last.last():
                self.episodes += 1
            if failures >= MAX_FAILURES_IN_A_ROW:
                return
