"""The errors of a batch, in a form that survives the trip from a worker."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from collections.abc import Iterable
from typing import Any

import cloudpickle


class MemberError(RuntimeError):
    """A member raised an exception. That is this one's `__cause__`, if it can be pickled.

    Attributes:
        index: The member's place in the batch.
        summary: The exception's type and message.
        traceback: The member's own traceback, as text.
    """

    def __init__(self, index: int, summary: str, traceback: str) -> None:
        super().__init__(index, summary, traceback)
        self.index, self.summary, self.traceback = index, summary, traceback

    def __str__(self) -> str:
        return f"Member {self.index} raised {self.summary}\n\n{self.traceback}".rstrip()

    def __reduce__(self) -> Any:
        cause = None
        with contextlib.suppress(Exception):
            cause = cloudpickle.dumps(self.__cause__)
        return _with_cause, (self.args, cause)


def _with_cause(arguments: tuple[Any, ...], cause: bytes | None) -> MemberError:
    error = MemberError(*arguments)
    if cause is not None:
        # Many exceptions pickle and then fail to load. The text has said it all by then.
        with contextlib.suppress(Exception):
            error.__cause__ = pickle.loads(cause)
    return error


def blame(index: int, cause: BaseException) -> MemberError:
    """The error that says that member `index` raised `cause`."""
    text = "".join(traceback.format_exception(cause))
    error = MemberError(int(index), f"{type(cause).__name__}: {cause}", text)
    error.__cause__ = cause
    return error


class WorkerError(RuntimeError):
    """A worker died, or gave no answer in time.

    Attributes:
        members: The indices of the members that it held.
        problem: What became of it.
        fix: What to do about it, or empty text.
    """

    def __init__(self, members: Iterable[int], problem: str, fix: str = "") -> None:
        self.members, self.problem, self.fix = tuple(members), problem, fix
        super().__init__(self.members, problem, fix)

    def __str__(self) -> str:
        first, last = self.members[0], self.members[-1]
        held = f"member {first}" if first == last else f"members {first} to {last}"
        return f"The worker of {held} {self.problem}. {self.fix}".rstrip()
