"""A pool whose members live in the caller's own process."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any

from envkit._types import Indices, TimeStep
from envkit.batch.workers.blueprint import Blueprint
from envkit.batch.workers.group import Group
from envkit.batch.workers.pool import Arguments, Pool


class InlinePool(Pool):
    """Its members step when they are received."""

    def __init__(self, blueprint: Blueprint, size: int, seed: int) -> None:
        self._group = Group()
        self._guard()
        try:
            super().__init__(self._group.build(blueprint, range(size), seed, size == 1), size, seed)
        except BaseException:
            self._close()
            raise

    def _guard(self) -> None:
        self._finalizer = weakref.finalize(self, _close_dropped, self._group, os.getpid())

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_finalizer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._guard()

    def __repr__(self) -> str:
        return f"<{self._kind()}, inline>"

    def _apply_each(
        self,
        function: Callable[..., Any],
        members: Indices,
        arguments: Arguments,
        repeatable: bool = True,
    ) -> list[Any]:
        return self._group.apply(function, zip(members.tolist(), arguments, strict=True))

    def _receive(self, members: Indices) -> TimeStep:
        restart, *leaves = self._sent.take(members)
        rows = None if members is self._roster.everyone else members.tolist()
        return self._group.stepper().step(rows, restart.tolist(), leaves)

    def _close(self) -> None:
        self._finalizer.detach()
        self._group.close()


def _close_dropped(members: Group, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's members alone.
        members.close()
