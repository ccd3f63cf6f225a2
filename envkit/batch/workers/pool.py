"""A batch of real environments, shared out among workers of any back end."""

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
from envkit.batch.base import BatchEnvironment
from envkit.batch.faults import MemberError, WorkerError
from envkit.batch.roster import Shelf
from envkit.batch.turns import in_turn
from envkit.batch.workers import group
from envkit.batch.workers.links import Backend, Link, end_all
from envkit.core.attributes import set_attribute
from envkit.core.episode import notify
from envkit.core.pace import Pace, shared
from envkit.core.wrapper import freeze, why_not_restored
from envkit.errors import UnsupportedError, cannot_copy
from envkit.specs.bounds import nearest
from envkit.specs.step_types import LAST

# The seconds that `close` gives a step under way.
_LAST_STEP = 1.0


class _Step(NamedTuple):
    """A step that a worker has been asked for: of whom, with what, and when."""

    members: Indices
    columns: list[Any]
    posted: float


class Pool(BatchEnvironment):
    """What `make` returns.

    A worker has one request at a time. Members that are sent while theirs is busy wait in its
    queue, and their rows wait on a shelf, as do the answers until they are received.
    """

    _gives_copies = True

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
        self._replacements, self._is_alone = 0, size == 1
        # Each busy worker's step. None stands for any other request, or one that nobody awaits.
        self._busy: dict[int, _Step | None] = {}
        self._links: list[Link] = []
        self._guard()
        try:
            edges = [size * number // workers for number in range(workers + 1)]
            for members in map(range, edges, edges[1:]):
                self._links.append(backend.start(members))
            built = self._build(self._links, seed)
            self._renders, self._member_streams = built.renders, built.streams
            self._pace, self._listens = built.pace, built.listens
            self._normalises, self._why_not_thawed = built.normalises, built.why_not_thawed
            super().__init__(built.spec, size)
            self._owner_pid = os.getpid() if backend.remote else None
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

    def _guard(self) -> None:
        self._finalizer = weakref.finalize(self, end_all, self._links, self._backend, os.getpid())
        if self._backend.remote:
            # Registered now, it runs before the exit hooks of what the back end has started.
            atexit.register(self._finalizer)

    def _end(self) -> None:
        self._closed = True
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
            if self._backend.remote:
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
            if self._backend.remote:  # Or a later answer might be taken for this one.
                self._end()
            else:
                self._busy.clear()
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

    def _apply(
        self,
        function: Callable[..., Any],
        members: Indices,
        arguments: Any,
        repeatable: bool = True,
    ) -> list[Any]:
        """`function(member, *arguments(index))` for each of `members`, in their workers."""
        everything = [(index, arguments(index)) for index in members.tolist()]
        calls: dict[int, list[Any]] = {0: everything} if len(self._links) == 1 else {}
        if not calls:
            for call, number in zip(everything, self._owners[members].tolist(), strict=True):
                calls.setdefault(number, []).append(call)
        messages = {n: self._links[n].encode("apply", (function, calls[n])) for n in calls}
        self._free(calls)
        try:
            for number, message in messages.items():
                self._post(number, message)
            answers = self._collect(messages, messages.get if repeatable else None, self._timeout)
        finally:
            self._dispatch()
        if len(answers) == 1:
            return answers[0]
        results = dict(zip(calls, map(iter, answers), strict=True))
        return [next(results[number]) for number in self._owners[members].tolist()]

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
        rows = self._field_rows.observations
        values = self._apply(group.first_observation, members, lambda _: (rows,))
        observation = rows.unflatten(rows.stack(values))
        if self._restarts:
            rows.put(self._latest, members, observation)
            for index in members.tolist():
                self._lost.pop(index, None)
                self._truncated.pop(index, None)
        return self._first(observation, len(members))

    def _holds(self) -> bool:
        return True

    def _send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        if self._busy:
            self._drop_unwanted()
        super()._send(members, actions, restart)
        if not self._backend.remote:  # The members step when they are asked for.
            return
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
        is_share = step.members is self._shares[number] or step.members is self._roster.everyone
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
        if not self._backend.remote:
            return super()._ready(count)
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
        if not self._backend.remote:
            step = _Step(members, self._sent.take(members), 0)
            self._post(0, self._step_message(0, step))
            return self._field_rows.timestep(*self._collect([0], None, 0))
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

    def _cut(self, members: Indices) -> None:
        if self._listens:
            self._apply(notify, members, lambda _: ("cut",))

    def _abandon(self) -> None:
        super()._abandon()
        self._busy = dict.fromkeys(self._busy) if self._backend.remote else {}
        self._queues, self._is_ready[:] = {}, False

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        infos = self._apply(group.info, members, lambda _: ())
        if not (lost := self._lost | self._truncated):
            return infos
        return [
            {"worker_error": lost[index]} if index in lost else info
            for index, info in zip(members.tolist(), infos, strict=True)
        ]

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        return self._apply(group.access, members, lambda _: (name, arguments), arguments is None)

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        by_member = dict(zip(members.tolist(), values, strict=True))
        self._set(name, set_attribute, members, lambda index: (name, by_member[index]))

    def _set(self, name: str, function: Any, members: Indices, arguments: Any) -> list[Any]:
        """`_apply`, for a setting, which a worker that is replaced is given again."""
        results = self._apply(function, members, arguments)
        for index in members.tolist() if self._restarts else ():
            self._settings.pop((index, name), None)
            self._settings[index, name] = function, copy.deepcopy(arguments(index))
        return results

    @in_turn
    def _on_members(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._apply(function, self._choose("call", None), lambda _: arguments)

    @in_turn
    def _on_first_member(self, function: Callable[..., Any], *arguments: Any) -> Any:
        members = self._choose("call", [0])
        self._ended[members] = True  # The function may step it.
        return self._apply(function, members, lambda _: arguments, repeatable=False)[0]

    @in_turn
    def _freeze(self, frozen: bool) -> bool:
        if not self._normalises:
            return False
        members = self._choose("frozen", None)
        if not frozen and self._why_not_thawed is not None:
            raise UnsupportedError(self._why_not_thawed)
        self._set("frozen", freeze, members, lambda _: (frozen,))
        vars(self)["frozen"] = bool(frozen)
        return True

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
