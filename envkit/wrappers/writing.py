"""The base of wrappers that write files."""

from __future__ import annotations

from typing import Any, NoReturn

from envkit.errors import UnsupportedError
from envkit.wrappers.base import EpisodeWrapper


class WritingWrapper(EpisodeWrapper):
    """Refuses copies and snapshots, which would write an episode twice, or one that never was."""

    _keeps_values = True

    def _refuse(self, action: str) -> NoReturn:
        raise UnsupportedError(
            f"{type(self).__name__} writes files, so it cannot be {action}. "
            "Use the environment inside it, and wrap that again."
        )

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        self._refuse("pickled or copied")

    def snapshot(self) -> NoReturn:
        self._refuse("saved in a snapshot")

    def restore(self, snapshot: Any) -> NoReturn:
        self._refuse("restored")
