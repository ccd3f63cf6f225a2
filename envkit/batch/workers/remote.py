"""A pool whose members are shared out among workers of any back end."""

from __future__ import annotations

import atexit
import contextlib
import copy
import os
import time
import warnings
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit._seeds import member_seed
from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.faults import MemberError, WorkerError
from envkit.batch.locking import in_turn
from envkit.batch.roster import Shelf
from envkit.batch.workers import group
from envkit.batch.workers.backend import Backend, WorkerLink, end_all
from envkit.batch.workers.pool import Arguments, Pool
from envkit.core.pace import shared
from envkit.errors import cannot_copy
from envkit.specs.bounds import nearest
from envkit.specs.timesteps import LAST

# The seconds that `close` gives a step under way.
_LAST_STEP = 1.0


class _Step(NamedTuple):
    """A step that a worker has been asked for: of whom, with what, and when."""

    members: Indices
    columns: list[Any]
    posted: float


class RemotePool(Pool):
    """A worker has one request at a time.

    Members that are sent while theirs is busy wait in its queue, and their rows wait on a shelf,
    as do the answers until they are received.
    """

    _gives_copies = True

    def __init__(
        self,
        backend: Backend,
        plan: bytes,
        size: int,
        workers: int,
        *,
        seed: int,
        timeout: float,
        startup_timeout: float,
        restart: bool,
    ) -> None:
        self._backend, self._plan, self._seed = backend, plan, seed
        self._timeout, self._startup_timeout, self._restarts = timeout, startup_timeout, restart
        self._replacements, self._is_alone = 0, size == 1
        # Each busy worker's step. None stands for any other request, or one that nobody awaits.
        self._busy: dict[int, _Step | None] = {}
        self._links: list[WorkerLink] = []
        self._finalizer = weakref.finalize(self, end_all, self._links, backend, os.getpid())
        # Registered now, it runs before the exit hooks of what the back end has started.
        atexit.register(self._finalizer)
        try:
            edges = [size * number // workers for number in range(workers + 1)]
            for members in map(range, edges, edges[1:]):
                self._links.append(backend.start(members))
            super().__init__(self._build(self._links, seed), size, seed)
            self._owner_pid = os.getpid()
        except BaseException:
            self._end()
            raise
        self._shares = [np.array(link.members) for link in self._links]
        self._queues: dict[int, list[Indices]] = {}
        self._answers, self._is_ready = Shelf(self._roster), np.zeros(size, bool)
        # What has been set on the members, to be set again on those of a new worker.
        self._settings: dict[tuple[int, str], tuple[Callable[..., Any], Any]] = {}
        self._owners = np.repeat(np.arange(workers), np.diff(edges))
        # Why a member's worker was replaced: until its episode has been ended, and just after.
        self._lost: dict[int, str] = {}
        self._truncated: dict[int, str] = {}
        self._latest = self._field_rows.observations.blank(size) if restart else None

    def _end(self) -> None:
        self._closed = True
        atexit.unregister(self._finalizer)
        self._finalizer()

    def __getstate__(self) -> dict[str, Any]:
        raise cannot_copy(
            f"A batch on the {self._backend.name!r} back end",
            "it holds workers. Use snapshot and restore, or backend='inline'.",
        )

    def __repr__(self) -> str:
        return f"<{self._kind()}, {self._backend.name}>"

    def _build(self, links: Sequence[WorkerLink], seed: int) -> group.Built:
        for link in links:
            link.send(link.encode("build", (self._plan, link.members, seed, self._is_alone)))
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
        return answers[0]._replace(
            renders=all(answer.renders for answer in answers),
            listens=any(answer.listens for answer in answers),
            normalises=any(answer.normalises for answer in answers),
            pace=shared(answer.pace for answer in answers),
        )

    def _post(self, number: int, message: Any, step: _Step | None = None) -> None:
        try:
            self._busy[number] = step
            self._links[number].send(message)
        except BaseException:
            self._end()
            raise

    def _collect(
        self, numbers: Collection[int], again: Callable[[int], Any] | None, patience: float
    ) -> list[Any]:
        """Each worker's answer. A replaced worker is sent `again(number)`, if there is that."""
        answers: dict[int, Any] = {}
        try:
            deadline = time.monotonic() + patience
            for number in numbers:
                answers[number] = self._answer(number, deadline)
            for number, answer in answers.items():
                if isinstance(answer, _Raised) and isinstance(answer.error, WorkerError):
                    answers[number] = self._recover(number, answer.error, again)
                del self._busy[number]
        except BaseException:
            self._end()  # Or a later answer might be taken for this one.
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
        for (index, _), (function, arguments) in self._settings.items():
            if index in link.members:
                link.send(link.encode("apply", (function, [(index, arguments)])))
                link.receive(time.monotonic() + self._timeout, self._timeout)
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

    def _apply_each(
        self,
        function: Callable[..., Any],
        members: Indices,
        arguments: Arguments,
        repeatable: bool = True,
    ) -> list[Any]:
        calls: dict[int, list[Any]] = {}
        owners = self._owners[members].tolist()
        for number, index, own in zip(owners, members.tolist(), arguments, strict=True):
            calls.setdefault(number, []).append((index, own))
        messages = {n: self._links[n].encode("apply", (function, calls[n])) for n in calls}
        self._free(calls)
        try:
            for number, message in messages.items():
                self._post(number, message)
            answers = self._collect(messages, messages.get if repeatable else None, self._timeout)
        finally:
            self._dispatch()
        results = dict(zip(calls, map(iter, answers), strict=True))
        return [next(results[number]) for number in owners]

    def _free(self, numbers: Collection[int]) -> None:
        """Waits until these workers have answered whatever they were asked."""
        if not self._busy:
            return
        self._drop_unwanted()
        try:
            self._collect_steps([n for n in numbers if n in self._busy], self._timeout)
        except BaseException:
            self._abandon()
            raise

    def _drop_unwanted(self) -> None:
        for number in [n for n, step in self._busy.items() if step is None]:
            with contextlib.suppress(MemberError):
                self._collect([number], None, self._timeout)

    def _start(self, members: Indices) -> TimeStep:
        timestep = super()._start(members)
        if self._restarts:
            self._field_rows.observations.put(self._latest, members, timestep.observation)
            for index in members.tolist():
                self._lost.pop(index, None)
                self._truncated.pop(index, None)
        return timestep

    def _send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        if self._busy:
            self._drop_unwanted()
        super()._send(members, actions, restart)
        if members is self._roster.everyone:
            self._queues = {number: [share] for number, share in enumerate(self._shares)}
        else:
            owners = self._owners[members]
            for number in set(owners.tolist()):
                self._queues.setdefault(number, []).append(members[owners == number])
        self._dispatch()

    def _dispatch(self) -> None:
        """Gives each idle worker the members in its queue."""
        if not self._queues:
            return
        for number in [n for n in self._queues if n not in self._busy and not self._closed]:
            parts = self._queues.pop(number)
            members = parts[0] if len(parts) == 1 else np.concatenate(parts)
            step = _Step(members, self._sent.take(self._rows(number, members)), time.monotonic())
            self._post(number, self._step_message(number, step), step)

    def _rows(self, number: int, members: Indices) -> Any:
        """What picks a worker's members from an array. All of them lie side by side."""
        share = self._links[number].members
        return slice(share.start, share.stop) if members is self._shares[number] else members

    def _step_message(self, number: int, step: _Step) -> Any:
        link, (restart, *actions) = self._links[number], step.columns
        if self._lost:
            restart = restart | np.isin(step.members, list(self._lost))
        is_share = step.members is self._shares[number]
        rows = None if is_share else (step.members - link.members.start).tolist()
        return link.encode("step", (rows, [restart, *actions]))

    def _collect_steps(self, numbers: Collection[int], patience: float) -> None:
        steps: dict[int, Any] = {number: self._busy[number] for number in numbers}
        answers = self._collect(steps, lambda n: self._step_message(n, steps[n]), patience)
        for (number, step), columns in zip(steps.items(), answers, strict=True):
            if self._restarts:
                columns = self._with_lost_truncated(step, columns)
            self._answers.put(rows := self._rows(number, step.members), columns)
            self._is_ready[rows] = True

    def _ready(self, count: int) -> Indices:
        under_way, patience = self._roster.under_way, 0.0
        while True:
            if self._busy:
                self._collect_steps(self._answered(patience), 0)
                self._dispatch()
            if len(ready := under_way[self._is_ready[under_way]]) >= count:
                return ready[:count]
            patience = self._timeout

    def _answered(self, patience: float) -> set[int]:
        """The busy workers that have answered, or are overdue. It waits for one, if it may."""
        due = {n: step.posted + self._timeout for n, step in self._busy.items() if step}
        patience = max(min(patience, min(due.values()) - time.monotonic()), 0)
        try:
            answered = self._backend.wait([self._links[n] for n in due], patience)
        except BaseException:
            self._end()
            raise
        now = time.monotonic()
        return {n for n in due if self._links[n] in answered or due[n] <= now}

    def _receive(self, members: Indices) -> TimeStep:
        rows = self._roster.rows(members)
        while numbers := set(self._owners[rows][~self._is_ready[rows]].tolist()):
            self._collect_steps(sorted(numbers), self._timeout)
            self._dispatch()
        self._is_ready[rows] = False
        return self._field_rows.timestep(self._answers.take(members))

    def _with_lost_truncated(self, step: _Step, columns: list[Any]) -> list[Any]:
        """Ends each lost episode on the last observation that was seen of it."""
        rows = self._field_rows
        timestep = rows.timestep(columns)
        for place, index in enumerate(
            step.members.tolist() if self._lost or self._truncated else ()
        ):
            self._truncated.pop(index, None)
            if (why := self._lost.pop(index, None)) is not None and not step.columns[0][place]:
                self._truncated[index], timestep.step_type[place] = why, LAST
                last = rows.observations.take(self._latest, index)
                rows.observations.put(timestep.observation, place, last)
                # Unlike a FIRST row, a LAST one must keep to the member's own bounds.
                rows.rewards.put(timestep.reward, place, nearest(self._specs.rewards))
                rows.discounts.put(timestep.discount, place, nearest(self._specs.discounts, 1))
        rows.observations.put(self._latest, step.members, timestep.observation)
        return columns

    def _abandon(self) -> None:
        super()._abandon()
        self._busy = dict.fromkeys(self._busy)
        self._queues, self._is_ready[:] = {}, False

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = super()._infos(members)
        if not (lost := self._lost | self._truncated):
            return infos
        return [
            {"worker_error": lost[index]} if index in lost else info
            for index, info in zip(members.tolist(), infos, strict=True)
        ]

    def _set(
        self, name: str, function: Callable[..., Any], members: Indices, arguments: Arguments
    ) -> None:
        super()._set(name, function, members, arguments)
        for index, own in zip(members.tolist(), arguments, strict=True) if self._restarts else ():
            self._settings.pop((index, name), None)
            self._settings[index, name] = function, copy.deepcopy(own)

    def _reseed(self, seed: int) -> None:
        self._seed, self._replacements = seed, 0
        super()._reseed(seed)

    def _get_state(self) -> Any:
        snapshots, _ = super()._get_state()
        if not self._restarts:
            return snapshots, None
        latest = self._field_rows.observations.read(self._latest, self._size)
        return snapshots, (latest, dict(self._lost), dict(self._truncated))

    def _set_state(self, state: Any) -> None:
        super()._set_state(state)
        if self._restarts:
            latest, lost, truncated = state[1] or (self._latest, {}, {})
            self._lost, self._truncated = dict(lost), dict(truncated)
            self._field_rows.observations.put(self._latest, slice(None), latest)

    @in_turn
    def close(self) -> None:
        if self._closed or self._is_inherited():
            return
        self._closed = True
        try:
            # A step that does not end soon may be the one that the user has given up on.
            deadline = time.monotonic() + _LAST_STEP
            for number in list(self._busy):
                link = self._links[number]
                if self._backend.wait([link], max(deadline - time.monotonic(), 0)):
                    self._answer(number, deadline)
                    del self._busy[number]
            idle = [number for number in range(len(self._links)) if number not in self._busy]
            for number in idle:
                self._links[number].send(self._links[number].encode("close", ()))
            deadline = time.monotonic() + self._timeout
            answers = [self._answer(number, deadline) for number in idle]
        finally:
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
