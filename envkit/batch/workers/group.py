"""The members that one worker holds. Every back end runs this same code."""

from __future__ import annotations

import contextlib
import copy
import itertools
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle

from envkit._types import ValueTree
from envkit.batch.access import used
from envkit.batch.faults import blame
from envkit.batch.workers import travel
from envkit.batch.workers.blueprint import Blueprint
from envkit.batch.workers.stepping import stepper
from envkit.core.attributes import attribute
from envkit.core.episode import streams_in
from envkit.core.layer import links_of
from envkit.core.pace import Pace, pace_of, shared
from envkit.core.stack import can_render
from envkit.core.walking import reachable, walk
from envkit.errors import SpecError, UnsupportedError
from envkit.names.resolver import Name
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.rows import Rows
from envkit.transforms.statistics import is_empty


def require_same(first: tuple[int, EnvironmentSpec], other: tuple[int, EnvironmentSpec]) -> None:
    """Refuses two members, each given as its index and specs, whose specs differ."""
    differences = diff(first[1], other[1])
    if differences:
        raise SpecError(
            f"members {first[0]} and {other[0]} have different specs ({'; '.join(differences)})",
            "Wrap them to the same specs, or put them in separate batches.",
        ).within("batch.make")


class Built(NamedTuple):
    """The members' specs, whether they render, their pace and generators, and what to warn of."""

    spec: EnvironmentSpec
    renders: bool
    pace: Pace
    streams: int
    warning: str | None


def _check_statistics(members: Sequence[Any]) -> str | None:
    """In a worker, statistics that were given are a copy, which nobody else sees change."""
    warning = None
    layers = itertools.chain.from_iterable(map(walk, members))
    for held in itertools.chain.from_iterable(map(links_of, layers)):
        if held.statistics and not (held.owns_statistics or held.frozen):
            fix = f"For one set of statistics, use batch.wrap({held.name}, ...)."
            if is_empty(held.statistics):
                raise ValueError(
                    f"batch.make: each worker would fill its own copy of the statistics given to "
                    f"{held.name}, and yours would stay empty. {fix}"
                )
            warning = (
                f"batch.make: each worker carries on alone from the statistics given to "
                f"{held.name}, and yours will not change. {fix}"
            )
    return warning


class Group:
    """Builds some members, and steps them. Batched values come and go as lists of leaves."""

    def __init__(self) -> None:
        self._members: list[Any] = []
        self._start = 0

    def build(self, plan: Blueprint | bytes, indices: range, seed: int) -> Built:
        self._start = index = indices.start
        specs = []
        try:
            blueprint = travel.unpack(plan) if isinstance(plan, bytes) else plan
            for index in indices:
                self._members.append(blueprint.build(index, seed))
                specs.append(make_environment_spec(self._members[-1]))
        except Exception as error:
            raise blame(index, error) from error
        if len({id([*reachable(member)][-1]) for member in self._members}) < len(indices):
            raise ValueError(
                "batch.make: the factory returned the same environment twice. "
                "Have it build a new one on each call."
            )
        for index, spec in zip(indices[1:], specs[1:], strict=True):
            require_same((indices.start, specs[0]), (index, spec))
        owned = isinstance(blueprint.source, Name) and not blueprint.wrappers
        self._stepper = stepper(self._members, self._start, owned)
        streams = streams_in(self._members[0])
        warning = _check_statistics(self._members) if isinstance(plan, bytes) else None
        renders, pace = all(map(can_render, self._members)), shared(map(pace_of, self._members))
        return Built(specs[0], renders, pace, streams, warning)

    def step(self, columns: Sequence[Any], out: Any = None) -> list[Any]:
        """Takes the restart mask and the action's leaves, and returns the timestep's leaves.

        `out` has an array for each of those, which may be written to and returned.
        """
        return self._stepper.step(columns[0].tolist(), columns[1:], out)

    def apply(self, function: Callable[..., Any], calls: Sequence[tuple[int, Any]]) -> list[Any]:
        """`function(member, *arguments)` for each index and arguments."""
        results = []
        for index, arguments in calls:
            try:
                results.append(function(self._members[index - self._start], *arguments))
            except UnsupportedError:
                raise
            except Exception as error:
                raise blame(index, error) from error
        return results

    def close(self) -> None:
        """Closes every member, and then raises the first error."""
        errors = []
        with contextlib.ExitStack() as stack:
            # A stack, so that Ctrl-C in one member's `close` does not skip the others.
            def close(index: int, member: Any) -> None:
                try:
                    member.close()
                except Exception as error:
                    errors.append(blame(index, error))

            while self._members:
                member = self._members.pop()
                stack.callback(close, self._start + len(self._members), member)
        if errors:
            raise errors[0]

    def answer(self, request: bytes) -> bytes:
        """Carries out a pickled request, and pickles the result or the error for `outcome`."""
        try:
            method, arguments = pickle.loads(request)
            return reply(getattr(self, method)(*arguments))
        except Exception as error:
            return reply(None, error)


def request(method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        return cloudpickle.dumps((method, arguments))
    except Exception as error:
        raise UnsupportedError(
            f"The arguments cannot be sent to a worker ({error}). Give values that pickle."
        ) from error


def reply(result: Any, error: Exception | None = None) -> bytes:
    try:
        return cloudpickle.dumps((result, error))
    except Exception as failure:
        problem = f"A worker cannot send its answer ({failure}). Ask for values that pickle."
        return cloudpickle.dumps((None, UnsupportedError(problem)))


def outcome(answer: Any) -> Any:
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result


# What `apply` is given. They are functions of this module so that they pickle by name.
def first_observation(member: Any, rows: Rows) -> ValueTree:
    return rows.read_one(member.reset().observation)


def access(member: Any, name: str, arguments: Any) -> Any:
    return used(attribute(member, name), arguments)


def info(member: Any) -> dict[str, Any]:
    found = member.get_info()
    # A source may write to the same dict, and the same arrays, on its next step.
    return copy.deepcopy(dict(found)) if found else {}
