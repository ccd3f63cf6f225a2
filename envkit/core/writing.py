"""The base of wrappers that write files."""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from typing import Any

from envkit.core.batch import Batch, batch_layers, on_first_member, on_members
from envkit.core.episode import EpisodeWrapper, Notice
from envkit.core.walking import walk

_UNFINISHED: weakref.WeakSet[WritingWrapper] = weakref.WeakSet()
# The processes in which the hook for their exit has been set. A fork inherits no hook.
_HOOKED: set[int] = set()


class WritingWrapper(EpisodeWrapper):
    """Finishes the file under way however its life ends: by `close`, a collection or an exit.

    It refuses copies, which would write each episode twice.
    """

    _unsaved = {"_writer_pid", "_is_muted"}
    _is_muted = False
    # In a fork, what the parent has begun is the parent's to write.
    _writer_pid: int | None = None

    def close(self) -> None:
        try:
            self._finish()
        finally:
            super().close()

    def _finish(self) -> None:
        """Writes what there is of the episode under way."""
        raise NotImplementedError

    def _on_notice(self, notice: Notice) -> None:
        if notice == "cut":
            self._finish()

    def _note_first(self) -> None:
        super()._note_first()
        self._take_charge()

    def _take_charge(self) -> None:
        """Says that the episode under way is this process's to finish."""
        self._writer_pid = pid = os.getpid()
        _UNFINISHED.add(self)
        if pid not in _HOOKED:
            from multiprocessing import util  # Unlike `atexit`, it runs in a forked child too.

            util.Finalize(None, _finish_all, exitpriority=0)
            _HOOKED.add(pid)

    def __del__(self) -> None:
        self._finish_if_ours()

    def _finish_if_ours(self) -> None:
        if self._writer_pid is not None and self._writer_pid == os.getpid():
            self._writer_pid = None
            with contextlib.suppress(FileNotFoundError):  # Nobody wants a deleted folder's files.
                self._finish()

    def _why_not_copied(self) -> str:
        return (
            f"this {type(self).__name__} writes files, and a copy would write them again. "
            "Use the environment inside it, and wrap that again."
        )


def _finish_all() -> None:
    with contextlib.ExitStack() as stack:  # One's error does not skip the rest.
        for layer in _UNFINISHED:
            stack.callback(layer._finish_if_ours)


def writes_files(environment: Any) -> bool:
    """Whether a layer of the stack does, or one in the members of a batch beneath it."""
    return any(
        on_first_member(layer, writes_files)
        if isinstance(layer, Batch)
        else isinstance(layer, WritingWrapper)
        for layer in walk(environment)
    )


def mute(environment: Any, is_muted: bool) -> None:
    """Stops a stack, or the members of a batch, from writing episodes, or lets them again."""
    for layer in walk(environment):
        if isinstance(layer, Batch):
            with contextlib.suppress(RuntimeError):  # A batch that has failed writes no more.
                on_members(batch_layers(layer)[0][0], functools.partial(mute, is_muted=is_muted))
        elif isinstance(layer, WritingWrapper):
            layer._is_muted = is_muted
