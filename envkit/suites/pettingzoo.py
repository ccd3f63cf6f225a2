"""PettingZoo's parallel environments as the suite `pettingzoo`."""

from __future__ import annotations

import re
from typing import Any

from envkit._extras import require
from envkit.bridges.multi_agent import PettingZooWrapper
from envkit.errors import MissingExtraError
from envkit.suites.suite import Suite, unknown_task


def _tasks() -> list[str]:
    return sorted(require("pettingzoo", "pettingzoo").parallel_registry)


def _find(task: str) -> str:
    """The id, which may be given without its family or its version, or as `pursuit_v6`."""
    wanted = re.escape(re.sub(r"_(v\d+)$", r"-\1", task))
    found = [name for name in _tasks() if re.fullmatch(rf"(.*/)?{wanted}(-v\d+)?", name)]
    if len(found) != 1:
        raise unknown_task("pettingzoo", task, found or _tasks())
    return found[0]


def _load(task: str, seed: int | None, **arguments: Any) -> PettingZooWrapper:
    name = _find(task)
    try:
        source = require("pettingzoo", "pettingzoo").make(
            "parallel", name, **{"render_mode": "rgb_array", **arguments}
        )
    except Exception as error:
        cause = error if isinstance(error, ImportError) else error.__cause__
        if not isinstance(cause, ImportError):
            raise
        raise MissingExtraError(
            f"pettingzoo:{task} cannot be imported ({cause}). "
            f'Run: pip install "pettingzoo[{name.partition("/")[0]}]"'
        ) from None
    return PettingZooWrapper(source, seed=seed)


SUITE = Suite(_load, _tasks)
