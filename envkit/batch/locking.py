"""Has threads that share a batch take turns."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_Method = TypeVar("_Method", bound=Callable[..., Any])
_TURNS: weakref.WeakSet[Turn] = weakref.WeakSet()


class Turn:
    """Holds a lock. A copy gets a new one, and so does a fork, which lacks the other threads."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _TURNS.add(self)

    def __reduce__(self) -> Any:
        return Turn, ()


def _renew() -> None:
    for turn in _TURNS:
        turn.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)


def in_turn(method: _Method) -> _Method:
    """Has a batch's method wait for any call that another thread has under way."""

    @functools.wraps(method)
    def waiting(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._turn.lock:
            return method(self, *args, **kwargs)

    return waiting  # type: ignore[return-value]
