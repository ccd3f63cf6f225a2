"""Watches every layer of a stack at work, and blames each fault on the one that introduced it."""

from __future__ import annotations

import collections
import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dm_env
from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.core.bridge import Bridge
from envkit.core.stack import layer_name, value_specs
from envkit.core.walking import walk_by_convention
from envkit.errors import SpecError
from envkit.specs.comparison import diff
from envkit.specs.environment import FIELDS
from envkit.specs.structure import Structure, path_name
from envkit.specs.timesteps import LAST, is_timestep
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.listening import first_argument, listening
from envkit.testing.checking.value_faults import (
    Fault,
    Held,
    Leaves,
    changed,
    checksums,
    fingerprint,
    named_leaves,
    value_faults,
)

OUTPUTS = ("observation", "reward", "discount")
_MALFORMED = {"structure", "shape", "protocol"}
_REMEMBERED, _ACTIONS_REMEMBERED = 4, 8
_MAX_INNER_CALLS = 100_000


def all_layers(environment: Any) -> list[Any]:
    """As `wrappers.layers`, and through other libraries' wrappers too."""
    found: list[Any] = []
    for layer in walk_by_convention(environment):
        if found and (isinstance(found[-1], Bridge) or not isinstance(layer, dm_env.Environment)):
            break
        found.append(layer)
    return found


class Tracer:
    """Hears one layer's `reset` and `step`, within `installed`, and adds its values to the trace.

    Attributes:
        running: Whether an episode is under way, or None if that is not known.
        latest: The layer's last timestep.
    """

    def __init__(self, layer: Any, ledger: Ledger, inner: Any, fresh: bool) -> None:
        self.layer, self.name = layer, layer_name(layer)
        self._classes: list[str] = [*(inner._classes if inner else ()), self.name]
        if (count := self._classes.count(self.name)) > 1:
            self.name += f" #{count}"
        self._ledger, self._inner = ledger, inner
        self.outer: Any = None
        self.spec = value_specs(self.layer)
        self.running: bool | None = False if fresh else None
        self.latest: TimeStep | None = None
        self._shown: Leaves = {}
        if inner is not None:
            inner.outer = self

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with (
            listening(self.layer, "reset", lambda call, *_: self._call(call, ())),
            listening(
                self.layer, "step", lambda call, *given: self._call(call, (first_argument(*given),))
            ),
        ):
            yield

    def _call(self, function: Callable[[], Any], action: tuple[Any, ...]) -> Any:
        self._ledger.inner_calls += 1
        if self._ledger.inner_calls > _MAX_INNER_CALLS:
            raise RuntimeError(f"one call made over {_MAX_INNER_CALLS} calls inside, without end")
        if action and self.outer is not None and self.latest and self.latest.step_type != LAST:
            self._ledger.trace.append(
                (self._ledger.step, self.outer.name, fingerprint("action", action[0]))
            )
        try:
            timestep = self._answer(function, action)
        finally:
            self.running = None
        if is_timestep(timestep):
            self.running, self.latest = timestep.step_type != LAST, timestep
            self._shown = _leaves(timestep)
            prints = {"step_type": timestep.step_type, **checksums(self._shown)}
            self._ledger.trace.append((self._ledger.step, self.name, prints))
        return timestep

    def _answer(self, function: Callable[[], Any], action: tuple[Any, ...]) -> Any:
        return function()


def _leaves(timestep: TimeStep) -> Leaves:
    leaves = named_leaves("observation", timestep.observation)
    return (
        leaves
        | named_leaves("reward", timestep.reward)
        | named_leaves("discount", timestep.discount)
    )


class Watcher(Tracer):
    """Also holds the layer to the contract.

    Attributes:
        on_timestep: Gets each timestep, if it is set.
        observations: The last few.
    """

    def __init__(self, layer: Any, ledger: Ledger, inner: Watcher | None, fresh: bool) -> None:
        super().__init__(layer, ledger, inner, fresh)
        self._structures = dict(zip(FIELDS, map(Structure, self.spec), strict=True))
        self._leaves = {
            path_name((field, *path)): leaf
            for field, structure in self._structures.items()
            for path, leaf in structure.items()
        }
        self._seen: set[tuple[str, str]] = set()
        self._now: set[str] = set()
        self._bad_action: set[str] = set()
        self._error: BaseException | None = None
        self._values, self._actions = Held(_REMEMBERED), Held(_ACTIONS_REMEMBERED)
        self.observations: collections.deque[ValueTree] = collections.deque(maxlen=31)
        self.on_timestep: Callable[[TimeStep], None] | None = None

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with super().installed(), listening(self.layer, "restore", self._restored):
            yield

    def _restored(self, restore: Callable[[], Any], *_: object) -> Any:
        """The layer, and all beneath it, may now be anywhere in an episode."""
        watcher: Watcher | None = self
        while watcher is not None:
            watcher.running, watcher = None, watcher._inner
        return restore()

    def check_specs(self) -> None:
        """Reports a spec that is not what it was before the run."""
        try:
            lines = diff(self.spec, value_specs(self.layer))
        except Exception as error:
            lines = [f"now it raises {error!r}"]
        if lines:
            message = f"changed during the run ({lines[0]}). Compute specs once."
            self._blame([Fault("spec", "", message)])

    def _answer(self, function: Callable[[], Any], action: tuple[Any, ...]) -> Any:
        self._now, self._bad_action = set(), set()
        given = named_leaves("action", action[0]) if action else {}
        sent = checksums(given)
        if action and self.running and self.outer is not None:
            self._check_action(action[0])
        # Looked at now, so that what an outer layer did to a value is not held against this one.
        self._values.add(self._shown)
        self._values.look()
        self._actions.look()
        shown = _leaves(self.latest) if self.latest else {}
        try:
            timestep = function()
        except Exception as error:
            self._check_error(error)
            raise
        if action and (names := changed(sent, fingerprint("action", action[0]))):
            message = "the caller's action was modified. Copy it before changing it."
            self._blame(Fault("modified-action", name, message) for name in names)
        elif names := self._actions.changed():
            message = "an earlier step's action was modified. Copy an action that you keep."
            self._blame(Fault("modified-action", name, message) for name in names)
        self._actions.add(given)
        if names := self._values.changed() + self._replaced(shown):
            message = "a value handed out earlier has changed. Return a new array, or a copy."
            self._blame(Fault("reused-buffer", name, message) for name in sorted({*names}))
        self._check_timestep(timestep, is_reset=not action)
        return timestep

    def _replaced(self, shown: Leaves) -> list[str]:
        """The leaves of the last timestep that are now others: a dict may be reused, too."""
        if self.latest is None or shown.keys() <= {*OUTPUTS}:
            return []
        now = _leaves(self.latest)
        is_same = now.keys() == shown.keys() and all(
            map(operator.is_, now.values(), shown.values())
        )
        return [] if is_same else changed(checksums(shown), checksums(now))

    def _check_action(self, action: ValueTree) -> None:
        for fault in value_faults("action", self._structures["action"], action):
            self._bad_action.add(fault.kind)
            if fault.kind not in self.outer._bad_action:
                message = f"sent a bad action to {self.name}: {fault.message}"
                self._ledger.add(self.outer.name, fault._replace(message=message))

    def _check_error(self, error: Exception) -> None:
        self._error = error
        inner = self._inner
        if inner is not None:
            # A refusal may be of any bad value; a crash is excused only by a malformed one.
            excuses = inner._now if isinstance(error, SpecError) else inner._now & _MALFORMED
            if inner._error is error or excuses:
                return
        if self._bad_action:
            return
        self._ledger.add_error(self.name, error)

    def _check_timestep(self, timestep: Any, is_reset: bool) -> None:
        if not is_timestep(timestep):
            problem = f"returned a {type(timestep).__name__}. Return a dm_env.TimeStep."
            self._blame([Fault("protocol", "", problem)])
            return
        faults = [*self._protocol_faults(timestep, is_reset)]
        for field in OUTPUTS[: 1 if timestep.first() else None]:
            faults += value_faults(field, self._structures[field], getattr(timestep, field))
        self._blame(faults)
        self.observations.append(timestep.observation)
        inner = self._inner
        if inner is not None and inner.running is False and not timestep.last():
            inner.running = None  # This layer goes on, so it may have taken that one back.
        if self.on_timestep is not None:
            self.on_timestep(timestep)

    def _protocol_faults(self, timestep: TimeStep, is_reset: bool) -> Iterator[Fault]:
        kind, first, problem = timestep.step_type, timestep.first(), ""
        if not isinstance(kind, StepType):
            problem = f"expected a dm_env.StepType, got {kind!r}. Use dm_env's own."
        elif is_reset and not first:
            problem = f"reset gave {kind.name}. Return dm_env.restart(observation)."
        elif self.running is False and not first:
            problem = f"step gave {kind.name} when fresh or after LAST. Start an episode there."
        elif self.running and not is_reset and first:
            problem = "step gave FIRST in mid-episode. End the episode with LAST first."
        if problem:
            yield Fault("protocol", "step_type", problem)
        for field in ("reward", "discount") * first:
            if getattr(timestep, field) is not None:
                yield Fault("protocol", field, "expected None at FIRST. Use dm_env.restart.")

    def _blame(self, faults: Iterable[Fault]) -> None:
        if not (faults := list(faults)):
            return
        self._seen.update((fault.kind, fault.path) for fault in faults)
        self._now.update(fault.kind for fault in faults)
        for fault in faults:
            if not self._inherits(fault):
                # One leaf can break the protocol in several ways, each with its own fix.
                key = fault.message.rpartition(". ")[2] if fault.kind == "protocol" else None
                self._ledger.add(self.name, fault, key)

    def _inherits(self, fault: Fault) -> bool:
        """Whether the next layer in has shown this fault, now or earlier: stacks remember."""
        inner = self._inner
        if inner is None:
            return False
        sources = [path for kind, path in inner._seen if kind == fault.kind]
        if fault.path in sources:
            return True
        if fault.kind == "modified-action":
            return fault.kind in inner._now
        leaf = self._leaves.get(fault.path)
        is_new = fault.path not in inner._leaves
        for source in sources:
            # The inner leaf's fault shows under its own name, unless this layer has moved it.
            is_moved = (fault.kind, source) not in self._seen
            is_copied = source.partition("/")[0] != fault.path.partition("/")[0]
            if is_new and (is_moved or is_copied or fault.kind in ("nan", "infinite")):
                return True
            if is_moved and (leaf is inner._leaves.get(source) or source not in self._leaves):
                return True
        return False
