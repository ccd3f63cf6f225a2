"""Runs an environment through the contract."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from envkit._arguments import reads_switches, whole_number
from envkit.bridges.adopting import adopt, from_factory, takes
from envkit.core.batch import Batch, batch_layers, label_of, on_first_member
from envkit.core.stack import layer_name
from envkit.names.resolver import is_name, resolve
from envkit.testing import seeds
from envkit.testing.batches import BatchRun
from envkit.testing.ledger import Ledger
from envkit.testing.report import Problem, Report
from envkit.testing.running import Run
from envkit.testing.value_faults import Fault

_UNSEEDED = (
    "two runs with the same seed and actions differ here. Give the factory a `seed` parameter, "
    "and draw every random number from that seed."
)
_LEAK = (
    "an episode that step began differs here from one that reset began, so some state is carried "
    "over. Clear it whenever the timestep is FIRST, and not only in reset."
)
# The steps of the second episode that are compared, and those that one member of a batch gets.
_AFTER_THE_END, _MEMBER_STEPS = 30, 300


@contextlib.contextmanager
def _closing(environment: Any, ledger: Callable[[], Ledger]) -> Iterator[None]:
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(getattr(environment, "close", lambda: None))
        yield
        try:
            on_failure.close()
        except Exception as error:
            name = (
                label_of(environment) if isinstance(environment, Batch) else layer_name(environment)
            )
            ledger().add(
                name, Fault("exception", "", f"close raised {type(error).__name__}: {error}")
            )


def _add(run: Run | BatchRun, problem: Problem | None) -> None:
    if problem is not None:
        run.ledger.problems[problem] = problem


def _check_factory(factory: Callable[..., Any], steps: int, seed: int) -> Run | BatchRun:
    def build(value: int) -> Any:
        return from_factory(factory, "check", value, insist=False, repair=False, keep_batch=True)

    def play(by_step: bool = True, then: Callable[[Any, Any], Any] | None = None) -> Any:
        environment = build(seed)
        run: Any
        with _closing(environment, lambda: run.ledger):
            if isinstance(environment, Batch):
                if not takes(factory, "seed"):
                    seeds.reseeded(environment, seed)
                run = BatchRun(environment, seed).play(steps)
            else:
                run = Run(environment, seed, fresh=True).play(
                    lambda r: r.everything(by_step), steps
                )
            states.append(seeds.global_states())
            if then is not None:
                then(environment, run)
        return run

    def go_deeper(environment: Any, _: object) -> None:
        if isinstance(environment, Batch):
            _look_into(environment, run, steps, seed)
        elif run.watchers and not run.ledger.problems:
            run.notes += seeds.seed_notes(environment, steps, seed)

    states = [seeds.global_states()]
    run = play()
    other = play(by_step=False, then=go_deeper)
    if isinstance(run, Run) and run.watchers and not run.ledger.problems and takes(factory, "seed"):
        run.notes += seeds.factory_notes(build, steps, seed)
    if (leak := run.ledger.difference(other.ledger, "leak", _LEAK)) is not None:
        unseeded = run.ledger.difference(play().ledger, "determinism", _UNSEEDED)
        is_batch = isinstance(run, BatchRun)
        # After a breach of the protocol, the two ways to begin are bound to differ.
        is_explained = is_batch or any(p.kind == "protocol" for p in run.ledger.problems.values())
        _add(run, unseeded or (None if is_explained else leak))
    run.notes += seeds.global_notes(*states[:3])
    return run


def _check_in_hand(environment: Any, steps: int, seed: int) -> Run | BatchRun:
    start = seeds.global_states()
    run: Run | BatchRun
    if isinstance(environment, Batch):
        run = BatchRun(environment, seed).play(steps)
    else:
        environment = adopt(environment, "check", repair=False)
        run = Run(environment, seed, fresh=False).play(Run.everything, steps)
    run.notes += seeds.global_notes(start, seeds.global_states())
    if isinstance(run, BatchRun):
        _look_into(environment, run, steps, seed)
    elif run.watchers and not run.ledger.problems:
        run.notes += seeds.seed_notes(environment, steps, seed)
        _add(run, _leak(environment, run, seed))
    else:
        return run
    # So that two environments that differed before still do.
    seeds.reseeded(environment, zlib.crc32(repr(run.ledger.trace).encode()))
    return run


def _leak(environment: Any, run: Run, seed: int) -> Problem | None:
    """Compares the two ways to begin an episode, if the environment can be made to repeat."""

    def replay(by_step: bool) -> Ledger:
        seeds.reseeded(environment, seed)
        steps = (
            min(run.first_end + _AFTER_THE_END, run.ledger.step)
            if run.episodes > 1
            else run.ledger.step
        )
        return Run(environment, seed, False).play(lambda r: r.from_a_reset(by_step), steps).ledger

    if not run.episodes:
        return None
    first = replay(False)
    leak = first.difference(replay(True), "leak", _LEAK)
    if leak is not None and first.difference(replay(False), "", "") is not None:
        run.notes.append(
            "it does not repeat a run, so leaks between episodes were not looked for. "
            "Give a factory."
        )
        return None
    return leak


def _check_member(member: Any, steps: int, seed: int) -> tuple[Any, Any]:
    ledger = Run(member, seed, fresh=False).play(Run.everything, steps).ledger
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

    >>> from envkit.testing import fakes
    >>> print(check(fakes.CountingEnvironment, steps=100))
    OK: 100 steps, 3 episodes

    Args:
        environment: Any dm_env, Gymnasium environment or batch, which is stepped, reseeded and
            left open; or a name for `load`, or a function that makes one, which is built several
            times to check determinism too. If the function has a `seed` parameter, it is given
            `seed`.
        steps: The most calls of `reset` and `step` in a run. The default passes the end of a
            control-suite episode.
        seed: Fixes the actions.
        strict: Makes each fault that a bridge repairs a problem of the source, and not a note.
    """
    steps, seed = whole_number("check", "steps", steps), whole_number("check", "seed", seed, 0)
    if is_name(environment):
        environment = functools.partial(resolve(environment).build, arguments={})
    is_factory = isinstance(environment, type) or (
        callable(environment) and not hasattr(environment, "step")
    )
    run = (_check_factory if is_factory else _check_in_hand)(environment, steps, seed)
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
