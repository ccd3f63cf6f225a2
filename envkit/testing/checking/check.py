"""Runs an environment through the contract."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from envkit._arguments import reads_switches, whole_number
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.batch import Batch, batch_layers, label_of, on_first_member
from envkit.core.stack import layer_name
from envkit.core.walking import walk
from envkit.testing.checking import seeds
from envkit.testing.checking.batches import BatchRun
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.report import Problem, Report
from envkit.testing.checking.running import Run
from envkit.testing.checking.subjects import Subject, subject_of
from envkit.testing.checking.value_faults import Fault
from envkit.testing.checking.watching import all_layers

_UNSEEDED = (
    "two runs with the same seed and actions differ here. Give the factory a `seed` parameter, "
    "and draw every random number from that seed."
)
_LEAK = (
    "an episode that step began differs here from one that reset began, so some state is carried "
    "over. Clear it whenever the timestep is FIRST, and not only in reset."
)
_UNREPEATED = (
    "it does not repeat a run, so leaks between episodes were not looked for. Give a factory."
)
# The steps that one member of a batch gets.
_MEMBER_STEPS = 300


class _Checker:
    """Makes one run that checks, and then others to compare with it."""

    def __init__(self, subject: Subject, steps: int, seed: int) -> None:
        self._subject, self._steps, self._seed = subject, steps, seed
        self._states, self._closing = [seeds.global_states()], Ledger()

    def findings(self) -> Run | BatchRun:
        steps, seed, subject = self._steps, self._seed, self._subject
        with self._lent() as environment:
            run = self._play(environment, by_step=True, checks=True)
            has_plain_source = _plain_source(environment) is not None
        run.ledger.problems.update(self._closing.problems)
        is_sound = isinstance(run, Run) and bool(run.watchers) and not run.ledger.problems
        with self._lent() as environment:
            other = self._play(environment, by_step=False)
            if isinstance(run, BatchRun):
                _look_into(environment, run, steps, seed)
            elif is_sound:
                run.notes += seeds.seed_notes(environment, steps, seed)
        if is_sound and subject.takes_seed:
            run.notes += seeds.factory_notes(subject.build, steps, seed)
        if (leak := run.ledger.difference(other.ledger, "leak", _LEAK)) is not None:
            self._explain(run, leak)
        if has_plain_source:
            with self._lent() as environment:
                _add_repairs(environment, run.ledger, steps, seed, subject.is_new)
        run.notes += [*seeds.global_notes(*self._states[:3]), *subject.notes]
        return run

    @contextlib.contextmanager
    def _lent(self) -> Iterator[Any]:
        """An environment for one run. An error in closing it is a problem."""
        environment = self._subject.build(self._seed)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._subject.dispose, environment)
            yield environment
            try:
                on_failure.close()
            except Exception as error:
                name = (label_of if isinstance(environment, Batch) else layer_name)(environment)
                message = f"close raised {type(error).__name__}: {error}"
                self._closing.add(name, Fault("exception", "", message))

    def _play(self, environment: Any, by_step: bool, checks: bool = False) -> Run | BatchRun:
        run: Run | BatchRun
        if isinstance(environment, Batch):
            run = BatchRun(environment, self._seed).play(self._steps)
        else:
            run = Run(environment, self._seed, self._subject.is_new, checks)
            run.play(lambda run: run.everything(by_step), self._steps)
        self._states.append(seeds.global_states())
        return run

    def _explain(self, run: Run | BatchRun, leak: Problem) -> None:
        """The two ways to begin an episode differ. That is a leak, if one way repeats."""
        problems = run.ledger.problems
        with self._lent() as environment:
            again = self._play(environment, by_step=True).ledger
        if (unseeded := run.ledger.difference(again, "determinism", _UNSEEDED)) is not None:
            if self._subject.is_new:
                problems[unseeded] = unseeded
            elif isinstance(run, Run) and not problems:
                run.notes.append(_UNREPEATED)
        # After a breach of the protocol, the two ways are bound to differ.
        elif isinstance(run, Run) and all(item.kind != "protocol" for item in problems.values()):
            problems[leak] = leak


def _plain_source(environment: Any) -> Any:
    """The dm_env beneath a `DmEnvWrapper` at the bottom of a stack, if there is one."""
    if any(isinstance(layer, Batch) for layer in walk(environment)):
        return None
    bottom = all_layers(environment)[-1]
    return bottom.environment if type(bottom) is DmEnvWrapper else None


def _add_repairs(environment: Any, ledger: Ledger, steps: int, seed: int, is_new: bool) -> None:
    """Checks a plain source without its bridge. What the stack did not show has been repaired."""
    bare = Run(_plain_source(environment), seed, is_new).play(Run.everything, steps).ledger
    shown = {(problem.kind, problem.path) for problem in ledger.problems.values()}
    ledger.repairs |= {p: p for p in bare.problems.values() if (p.kind, p.path) not in shown}


def _check_member(member: Any, steps: int, seed: int) -> tuple[Any, Any]:
    ledger = Run(member, seed, fresh=False).play(Run.everything, steps).ledger
    if _plain_source(member) is not None:
        _add_repairs(member, ledger, steps, seed, is_new=False)
    return list(ledger.problems.values()), list(ledger.repairs.values())


def _look_into(batch: Any, run: Any, steps: int, seed: int) -> None:
    """Compares the batch with itself, and checks the layers of its first member."""
    run.compare_members(batch)
    innermost = batch_layers(batch)[0][0]
    with contextlib.suppress(RuntimeError):  # A batch that has failed has been reported.
        problems, repairs = on_first_member(
            innermost, _check_member, min(steps, _MEMBER_STEPS), seed
        ) or ((), ())
        kinds = {problem.kind for problem in problems}
        found = run.ledger.problems
        for key in [
            k for k, p in found.items() if p.layer == label_of(innermost) and p.kind in kinds
        ]:
            del found[key]  # The member's own layer is named in its place.
        found.update(zip(problems, problems, strict=True))
        run.ledger.repairs.update(zip(repairs, repairs, strict=True))


def _as_note(item: Problem, verdict: str) -> str:
    times = "once" if item.count == 1 else f"{item.count} times"
    return f"{item.layer}: {item.path} [{item.kind}], {times}{verdict}: {item.message}"


@reads_switches
def check(environment: Any, *, steps: int = 1200, seed: int = 0, strict: bool = False) -> Report:
    """Runs an environment, and reports each fault once, with the layer that introduced it.

    The random actions are legal ones: it obeys a mask of legal actions in the observation or the
    info, and a method `action_masks()`. No recorder or video wrapper writes an episode meanwhile.
    If a class occurs twice in a stack, the second from the inside is called `Name #2`.

    On a batch, it does three things:

    - It checks each wrapper of the batch, while it restarts some members so that episodes end at
      different times.
    - It repeats a run of up to 50 steps with member 0 restarted or given another action, and sees
      whether the others change. If the members' steps are random, they may share a generator, and a
      change is only a note.
    - It checks each layer inside member 0, for 300 steps. A fault that only another member has is
      reported under the batch's name.

    It has these limits:

    - It cannot interrupt a call that never returns.
    - An environment that has no snapshots is left stepped and reseeded, and a note says so. Its
      statistics are put back. If it records, it is refused, so give a factory.
    - A fault in an inner layer can hide the same fault in an outer one, until it is mended.
    - envkit's wrappers and batches begin every episode by calling `reset` on what they wrap. So a
      `leak` beneath one never happens, and is not reported. To find it, check that layer alone.

    >>> from envkit.testing import fakes
    >>> print(check(fakes.CountingEnvironment, steps=100))
    OK: 100 steps, 3 episodes

    Args:
        environment: Any dm_env, Gymnasium environment or batch, which is put back as it was. Or
            a name for `make_environment`, or a function that makes one, which is built several
            times to check determinism too. If the function has a `seed` parameter, it is given
            `seed`.
        steps: The most calls of `reset` and `step` in a run. The default passes the end of a
            control-suite episode.
        seed: Fixes the actions.
        strict: Makes each fault that a bridge repairs a problem of the source, and not a note.
    """
    steps, seed = whole_number("check", "steps", steps), whole_number("check", "seed", seed, 0)
    with subject_of(environment) as subject:
        run = _Checker(subject, steps, seed).findings()
    ledger = run.ledger
    problems, notes = list(ledger.problems.values()), []
    if strict:
        problems += ledger.repairs.values()
    else:
        notes = [_as_note(item, ", repaired") for item in ledger.repairs.values()]
    notes += [*(_as_note(item, "") for item in ledger.remarks.values()), *run.notes]
    if not run.episodes and ledger.step == steps:
        notes.append("no episode ended, so ends were not checked. Allow more steps.")
    return Report(sorted(problems, key=lambda item: item.step), ledger.step, run.episodes, notes)
