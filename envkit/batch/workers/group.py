"""The members that one worker holds. Every back end runs this same code."""

from __future__ import annotations

import contextlib
import itertools
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cloudpickle

from envkit._types import ValueTree
from envkit.batch.access import used
from envkit.batch.faults import blame
from envkit.batch.workers import packing
from envkit.batch.workers.blueprint import Blueprint
from envkit.batch.workers.stepping import Stepper
from envkit.core.attributes import attribute, set_attribute
from envkit.core.episode import streams_in
from envkit.core.infos import deep_copied_info
from envkit.core.layer import has_statistics, links_of
from envkit.core.pace import Pace, pace_of, shared
from envkit.core.stack import can_render
from envkit.core.walking import reachable, walk
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.rows import Rows
from envkit.transforms.links import Link


def require_same(first: tuple[int, EnvironmentSpec], other: tuple[int, EnvironmentSpec]) -> None:
    """Refuses two members, each given as its index and specs, whose specs differ."""
    differences = diff(first[1], other[1])
    if differences:
        raise SpecError(
            f"members {first[0]} and {other[0]} have different specs ({'; '.join(differences)})",
            "Wrap them to the same specs, or put them in separate batches.",
        ).within("batch.make")


class Built(NamedTuple):
    """What a worker says of its members, once it has built them.

    Attributes:
        streams: How many generators each has.
        listens: Whether any has a layer that must hear when its episode is cut.
        normalises: Whether any has a normaliser.
        why_not_thawed: What would go wrong if their normalisers learnt.
    """

    spec: EnvironmentSpec
    renders: bool
    pace: Pace
    streams: int
    listens: bool
    normalises: bool
    why_not_thawed: str | None


def _why_not_learning(normalisers: Sequence[Link], is_remote: bool, is_alone: bool) -> str | None:
    """Why these, which are one layer of each member, would not learn as one."""
    name = normalisers[0].name
    if is_remote and not all(link.owns_statistics for link in normalisers):
        cause = f"each worker would update its own copy of the statistics given to {name}"
    elif not is_alone and (is_remote or len({id(link.statistics) for link in normalisers}) > 1):
        cause = f"each member's {name} would learn apart, and show one observation differently"
    else:
        return None
    return f"batch.make: {cause}. Put it on the whole batch with batch.wrap({name}), or freeze it."


def _check_normalisers(members: Sequence[Any], is_remote: bool, is_alone: bool) -> str | None:
    """Refuses those that learn and may not. For frozen ones, returns what a thaw is told."""
    found = ([x for layer in walk(m) for x in links_of(layer) if x.statistics] for m in members)
    why_not_thawed = None
    for row in itertools.zip_longest(*found):
        normalisers = [link for link in row if link is not None]
        if (reason := _why_not_learning(normalisers, is_remote, is_alone)) is not None:
            if not all(link.frozen for link in normalisers):
                raise ValueError(reason)
            why_not_thawed = reason
    return why_not_thawed


class Group:
    """Builds some members, and steps them. Batched values come and go as lists of leaves."""

    def __init__(self) -> None:
        self._members: list[Any] = []
        self._start, self._was_touched = 0, False

    def build(self, plan: Blueprint | bytes, indices: range, seed: int, is_alone: bool) -> Built:
        self._start = index = indices.start
        specs = []
        try:
            blueprint = packing.unpack(plan) if isinstance(plan, bytes) else plan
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
        members = self._members
        why_not_thawed = _check_normalisers(members, isinstance(plan, bytes), is_alone)
        self._stepper = Stepper(members, self._start)
        renders, pace = all(map(can_render, members)), shared(map(pace_of, members))
        streams, listens = streams_in(members[0]), self._stepper.listens
        normalises = any(map(has_statistics, members))
        return Built(specs[0], renders, pace, streams, listens, normalises, why_not_thawed)

    def stepper(self) -> Stepper:
        """Planned again if a call has changed a member."""
        if self._was_touched and not self._stepper.is_current():
            self._stepper = Stepper(self._members, self._start)
        self._was_touched = False
        return self._stepper

    def step(self, rows: list[int] | None, columns: Sequence[Any]) -> list[Any]:
        """Takes the restart mask and the action's leaves, and returns the timestep's leaves.

        They are for these of its own members, or for all.
        """
        stepper = self.stepper()
        return stepper.outer.columns(stepper.step(rows, columns[0].tolist(), columns[1:]))

    def apply(self, function: Callable[..., Any], calls: Iterable[tuple[int, Any]]) -> list[Any]:
        """`function(member, *arguments)` for each index and arguments."""
        results = []
        self._was_touched |= function in (access, set_attribute)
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
    # A source may write to the same dict, and the same objects, on its next step.
    return deep_copied_info(found) if (found := member.get_info()) else {}
