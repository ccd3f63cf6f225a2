"""The base of wrappers that write files."""

from __future__ import annotations

from typing import NoReturn

from envkit.core.episode import EpisodeWrapper
from envkit.core.snapshots import Snapshot
from envkit.errors import UnsupportedError

_FIX = "Use the environment inside it, and wrap that again."


class WritingWrapper(EpisodeWrapper):
    """Refuses copies and snapshots, which would write an episode twice, or one that never was."""

    def _why_not_copied(self) -> str:
        return f"this {type(self).__name__} writes files, and a copy would write them again. {_FIX}"

    def snapshot(self) -> NoReturn:
        self._refuse("saved in a snapshot")

    def restore(self, snapshot: Snapshot) -> NoReturn:
        self._refuse("restored")

    def _refuse(self, action: str) -> NoReturn:
        raise UnsupportedError(
            f"{type(self).__name__} writes files, so it cannot be {action}. {_FIX}"
        )
