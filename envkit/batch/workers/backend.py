"""What a back end supplies: workers, and a link to each."""

from __future__ import annotations

import abc
import contextlib
import os
import time
from collections.abc import Collection, Sequence
from typing import Any

from envkit.batch.faults import WorkerError
from envkit.batch.workers import group
from envkit.specs.environment import EnvironmentSpec

# How long members get to close once the batch has failed or been interrupted.
GRACE = 10.0


class WorkerLink(abc.ABC):
    """The way to one worker's `Group`. One request is under way at a time."""

    def __init__(self, members: range) -> None:
        self.members = members

    @abc.abstractmethod
    def send(self, message: Any) -> None:
        """Starts a request from `encode`. A dead worker is for `receive` to report."""

    @abc.abstractmethod
    def receive(self, deadline: float, timeout: float) -> Any:
        """The result. The member's error is raised, or a `WorkerError`."""

    @abc.abstractmethod
    def dismiss(self) -> None:
        """Tells the worker to close its members and leave, whatever it is doing."""

    @abc.abstractmethod
    def end(self, deadline: float) -> None:
        """Waits for a dismissed worker until `deadline`, and then kills it."""

    def encode(self, method: str, arguments: tuple[Any, ...]) -> Any:
        return group.request(method, arguments)

    def attach(self, spec: EnvironmentSpec, timeout: float) -> None:  # noqa: B027
        """Prepares for steps, once the specs are known."""

    def silence(self, timeout: float) -> WorkerError:
        return WorkerError(self.members, f"gave no answer within {timeout:g} s")


class Backend(abc.ABC):
    """Starts workers."""

    name: str

    @abc.abstractmethod
    def start(self, members: range) -> WorkerLink: ...

    def wait(self, links: Sequence[Any], patience: float) -> Collection[WorkerLink]:
        """Those of `links` whose worker has answered or died. It waits so long for the first."""
        return links

    def release(self) -> None:  # noqa: B027
        """Frees what the workers shared, once they have ended."""


def end_all(links: list[WorkerLink], backend: Backend, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's workers alone.
        return
    deadline = time.monotonic() + GRACE
    with contextlib.ExitStack() as stack:
        stack.callback(backend.release)
        for link in links:
            stack.callback(link.end, deadline)
        for link in links:
            stack.callback(link.dismiss)
