"""The back end that steps members in the caller's own process."""

from __future__ import annotations

from typing import Any

from envkit.batch.workers.group import Group
from envkit.batch.workers.links import Backend, Link


class _InlineLink(Link):
    def __init__(self, members: range) -> None:
        super().__init__(members)
        self._group = Group()

    def encode(self, method: str, arguments: tuple[Any, ...]) -> Any:
        return method, arguments

    def send(self, message: Any) -> None:
        self._message = message

    def receive(self, deadline: float, timeout: float) -> Any:
        (method, arguments), self._message = self._message, None
        return getattr(self._group, method)(*arguments)

    def dismiss(self) -> None:
        self._group.close()

    def end(self, deadline: float) -> None:
        """There is no process to wait for."""


class InlineBackend(Backend):
    name = "inline"
    remote = False

    def start(self, members: range) -> Link:
        return _InlineLink(members)
