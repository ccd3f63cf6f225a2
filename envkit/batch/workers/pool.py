"""A batch of real environments, shared out among workers of any back end."""

from __future__ import annotations

import atexit
import os
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from envkit._seeds import member_seed
from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.batch.faults import WorkerError
from envkit.batch.protocol import SplitBatch
from envkit.batch.turns import in_turn
from envkit.batch.workers import group
from envkit.batch.workers.links import Backend, Link, end_all
from envkit.core.attributes import set_attribute
from envkit.core.pace import Pace, shared
from envkit.core.wrapper import freeze, why_not_restored
from envkit.errors import UnsupportedError, cannot_copy
from envkit.specs.bounds import nearest
from envkit.specs.step_types import LAST


class Pool(SplitBatch, BatchEnvironment):
    """What `make` returns."""

    def __init__(
        self,
        backend: Backend,
        plan: Any,
        size: int,
        workers: int,
        *,
        seed: int,
        timeout: float,
        startup_timeout: float,
        restart: bool,
    ) -> None:
        self._backend, self._plan, self._seed, self._given_seed = backend, plan, seed, seed
        self._timeout, self._startup_timeout, self._restarts = timeout, startup_timeout, restart
        self._replacements = 0
        self._unanswered = False
        self._links: list[Link] = []
        self._guard()
        try:
            edges = [size * number // workers for number in range(workers + 1)]
            for members in map(range, edges, edges[1:]):
                self._links.append(backend.start(members))
            built = self._build(self._links, seed)
            self._renders, self._member_streams = built.renders, built.streams
            self._pace = built.pace
            super().__init__(built.spec, size)
            self._owner_pid = os.getpid() if backend.remote else None
            if built.warning is not None:
                warnings.warn(built.warning, stacklevel=3)
        except BaseException:
            self._end()
            raise
        self._shared = backend.whole_columns()
        self._owners = np.repeat(np.arange(workers), np.diff(edges))
        # Why a member's worker was replaced: until its episode has been ended, and just after.
        self._lost: dict[int, str] = {}
        self._truncated: dict[int, str] = {}
        self._latest = self._field_rows.observations.blank(size) if restart else None

    def _guard(self) -> None:
        self._finalizer = weakref.finalize(self, end_all, self._links, self._backend, os.getpid())
        if self._backend.remote:
            # Registered now, it runs before the exit hooks of what the back end has started.
            atexit.register(self._finalizer)

    def _end(self) -> None:
        self._closed, self._shared = True, None
        atexit.unregister(self._finalizer)
        self._finalizer()

    def __getstate__(self) -> dict[str, Any]:
        if self._backend.remote:
            raise cannot_copy(
                f"A batch on the {self._backend.name!r} back end",
                "it holds workers. Use snapshot and restore, or backend='inline'.",
            )
        return {k: v for k, v in vars(self).items() if k not in ("_finalizer", "_plan")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._guard()

    def __repr__(self) -> str:
        return f"<{self._kind()}, {self._backend.name}>"

    def _label(self) -> str:
        return "Batch"

    def _build(self, links: Sequence[Link], seed: int) -> group.Built:
        for link in links:
            link.send(link.encode("build", (self._plan, link.members, seed)))
        timeout = self._startup_timeout
        deadline = time.monotonic() + timeout
        try:
            answers = [link.receive(deadline, timeout) for link in links]
            for link, (spec, *_) in zip(links, answers, strict=True):
                group.require_same((links[0].members[0], answers[0][0]), (link.members[0], spec))
                link.attach(spec, timeout)
        except WorkerError as error:
            fix = "It was still starting: see its output, or raise startup_timeout."
            raise WorkerError(error.members, error.problem, fix) from error.__cause__
        renders = all(answer.renders for answer in answers)
        return answers[0]._replace(renders=renders, pace=shared(answer.pace for answer in answers))

    def _post(self, messages: Mapping[int, Any]) -> None:
        try:
            if self._unanswered:
                # Or every answer from now on would belong to the request before.
                raise RuntimeError(
                    "A call was interrupted, so the batch is closed. Make a new one."
                )
            self._unanswered = self._backend.remote
            for number, message in messages.items():
                self._links[number].send(message)
        except BaseException:
            if self._backend.remote:
                self._end()
            raise

    def _collect(self, numbers: Any, again: Callable[[int], Any] | None) -> list[Any]:
        """Each worker's answer. A replaced worker is sent `again(number)`, if there is that."""
        answers: dict[int, Any] = {}
        try:
            deadline = time.monotonic() + self._timeout
            for number in numbers:
                answers[number] = self._answer(number, deadline)
            for number, answer in answers.items():
                if isinstance(answer, _Raised) and isinstance(answer.error, WorkerError):
                    answers[number] = self._recover(number, answer.error, again)
            self._unanswered = False
        except BaseException:
            if self._backend.remote:
                self._end()
            raise
        for answer in answers.values():
            if isinstance(answer, _Raised):
                raise answer.error
        return list(answers.values())

    def _answer(self, number: int, deadline: float) -> Any:
        try:
            return self._links[number].receive(deadline, self._timeout)
        except Exception as error:
            # Kept, since the other workers' answers must be taken in any case.
            return _Raised(error)

    def _recover(self, number: int, error: WorkerError, again: Callable[[int], Any] | None) -> Any:
        old = self._links[number]
        old.dismiss()
        old.end(0)
        if not self._restarts:
            fix = (
                "The batch is closed. To have lost workers replaced, pass restart=True; "
                "if the members are merely slow, raise timeout."
            )
            raise WorkerError(error.members, error.problem, fix) from error.__cause__
        self._links[number] = link = self._backend.start(old.members)
        self._replacements += 1
        # A new seed, or the members would play their first episodes again.
        spec, *_ = self._build([link], member_seed(self._seed, 2**32 - self._replacements))
        group.require_same((0, self._specs), (link.members[0], spec))
        self._lost.update(dict.fromkeys(link.members, error.problem))
        note = "It has been replaced, and its episodes are truncated."
        warnings.warn(f"{error} {note}", RuntimeWarning, stacklevel=2)
        if again is None:
            return _Raised(WorkerError(error.members, error.problem, note))
        link.send(again(number))
        answer = self._answer(number, time.monotonic() + self._timeout)
        if isinstance(answer, _Raised) and isinstance(answer.error, WorkerError):
            fix = "It had only just replaced another, so the batch is closed."
            raise WorkerError(error.members, answer.error.problem, fix)
        return answer

    def _apply(
        self,
        function: Callable[..., Any],
        members: Indices,
        arguments: Any,
        repeatable: bool = True,
    ) -> list[Any]:
        """`function(member, *arguments(index))` for each of `members`, in their workers."""
        calls: dict[int, list[Any]] = {}
        for index, number in zip(members.tolist(), self._owners[members].tolist(), strict=True):
            calls.setdefault(number, []).append((index, arguments(index)))
        messages = {n: self._links[n].encode("apply", (function, calls[n])) for n in calls}
        self._post(messages)
        answers = self._collect(messages, messages.get if repeatable else None)
        found = {
            index: result
            for share, answer in zip(calls.values(), answers, strict=True)
            for (index, _), result in zip(share, answer, strict=True)
        }
        return [found[index] for index in members.tolist()]

    def _reset(self, members: Indices) -> ValueTree:
        rows = self._field_rows.observations
        values = self._apply(group.first_observation, members, lambda _: (rows,))
        observation = rows.unflatten(rows.stack(values))
        if self._restarts:
            rows.put(self._latest, members, observation)
            for index in members.tolist():
                self._lost.pop(index, None)
                self._truncated.pop(index, None)
        return observation

    def _step_message(self, number: int, columns: list[Any]) -> Any:
        link = self._links[number]
        share = slice(link.members.start, link.members.stop)
        return link.encode("step", ([column[share] for column in columns],))

    def _send(self, actions: ValueTree, restart: Mask) -> None:
        if self._lost:
            restart = restart.copy()
            restart[list(self._lost)] = True
        columns = [restart, *self._field_rows.actions.flatten(actions)]
        if self._shared is None:
            self._post({n: self._step_message(n, columns) for n in range(len(self._links))})
            return
        arrays, _, message = self._shared
        for array, column in zip(arrays, columns, strict=True):
            array[...] = column
        self._post(dict.fromkeys(range(len(self._links)), message))

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        def start_all(number: int) -> Any:
            columns = [np.ones_like(restart), *self._field_rows.actions.flatten(actions)]
            return self._step_message(number, columns)

        answers = self._collect(range(len(self._links)), start_all)
        if self._shared is not None:
            columns = [array.copy() for array in self._shared[1]]
        elif self._backend.remote:
            columns = [np.concatenate(parts) for parts in zip(*answers, strict=True)]
        else:
            (columns,) = answers
        rows = self._field_rows
        middle = 1 + len(rows.rewards.blanks)
        end = middle + len(rows.discounts.blanks)
        timestep = TimeStep(
            columns[0],
            rows.rewards.unflatten(columns[1:middle]),
            rows.discounts.unflatten(columns[middle:end]),
            rows.observations.unflatten(columns[end:]),
        )
        if self._restarts:
            self._truncate_lost(timestep, restart)
        return timestep

    def _truncate_lost(self, timestep: TimeStep, restart: Mask) -> None:
        """Ends each lost episode on the last observation that was seen of it."""
        self._truncated = {index: why for index, why in self._lost.items() if not restart[index]}
        self._lost = {}
        observations = self._field_rows.observations
        if cut := list(self._truncated):
            timestep.step_type[cut] = LAST
            observations.put(timestep.observation, cut, observations.take(self._latest, cut))
            # Unlike a FIRST row, a LAST one must keep to the member's own bounds.
            self._field_rows.rewards.put(timestep.reward, cut, nearest(self._specs.rewards))
            self._field_rows.discounts.put(
                timestep.discount, cut, nearest(self._specs.discounts, 1)
            )
        observations.put(self._latest, slice(None), timestep.observation)

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = self._apply(group.info, members, lambda _: ())
        return [
            {"worker_error": self._truncated[index]} if index in self._truncated else info
            for index, info in zip(members.tolist(), infos, strict=True)
        ]

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        return self._apply(group.access, members, lambda _: (name, arguments), arguments is None)

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        by_member = dict(zip(members.tolist(), values, strict=True))
        self._apply(set_attribute, members, lambda index: (name, by_member[index]))

    @in_turn
    def _on_members(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._apply(function, self._choose("call", None), lambda _: arguments)

    @in_turn
    def _on_first_member(self, function: Callable[..., Any], *arguments: Any) -> Any:
        members = self._choose("call", [0])
        self._ended[members] = True  # The function may step it.
        return self._apply(function, members, lambda _: arguments, repeatable=False)[0]

    def _freeze(self, frozen: bool) -> bool:
        found = any(self._on_members(freeze, frozen))
        if found:
            vars(self)["frozen"] = bool(frozen)
        return found

    def _call_each(self, name: str, argument: Callable[[int], Any]) -> None:
        everyone = np.arange(self._size)
        self._apply(group.access, everyone, lambda index: (name, ((argument(index),), {})))

    def _render(self, members: Indices) -> list[Any]:
        if not self._renders:
            raise UnsupportedError(
                "This batch's members give no RGB frames. Make them with render_mode='rgb_array'."
            )
        return self._access(members, "render", ((), {}))

    def _paced(self, inner: Pace) -> Pace:
        return self._pace

    def _can_render(self) -> bool:
        return self._renders

    def _reseed(self, seed: int) -> None:
        self._seed, self._replacements = seed, 0
        self._call_each("reseed", lambda index: member_seed(seed, index))

    def _get_state(self) -> Any:
        snapshots = self._access(np.arange(self._size), "snapshot", ((), {}))
        latest = (
            self._field_rows.observations.read(self._latest, self._size) if self._restarts else None
        )
        return snapshots, latest, dict(self._lost), dict(self._truncated)

    def _set_state(self, state: Any) -> None:
        snapshots, latest, lost, truncated = state
        # Every member is asked before any is changed.
        reasons = self._apply(why_not_restored, np.arange(self._size), lambda i: (snapshots[i],))
        for index, reason in enumerate(reasons):
            if reason is not None:
                raise ValueError(f"Member {index}: {reason}")
        self._call_each("restore", snapshots.__getitem__)
        if self._restarts:
            self._lost, self._truncated = dict(lost), dict(truncated)
            if latest is not None:
                self._field_rows.observations.put(self._latest, slice(None), latest)

    @in_turn
    def close(self) -> None:
        if self._closed or self._is_inherited():
            return
        self._closed = True
        try:
            if self._unanswered:
                # The step under way may be the one that the user has given up on.
                return
            for link in self._links:
                link.send(link.encode("close", ()))
            deadline = time.monotonic() + self._timeout
            answers = [self._answer(number, deadline) for number in range(len(self._links))]
        finally:
            self._sent = None
            self._end()
        for answer in answers:
            if isinstance(answer, _Raised):
                if not isinstance(answer.error, WorkerError):
                    raise answer.error
                note = "Its members may not have been closed."
                warnings.warn(f"{answer.error} {note}", RuntimeWarning, stacklevel=2)


class _Raised:
    def __init__(self, error: Exception) -> None:
        self.error = error
