"""How an environment's steps relate to time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from envkit.core.walking import walk


class Pace(NamedTuple):
    """The steps in a simulated second, if that is known, and the most that an episode takes."""

    rate: float | None = None
    limit: float = math.inf

    def limited(self, steps: float | None) -> Pace:
        return self._replace(limit=min(self.limit, steps or math.inf))

    def repeated(self, count: int) -> Pace:
        """The pace of a layer that takes `count` of these steps in each of its own."""
        return Pace(self.rate and self.rate / count, self.limit / count)

    def render_fps(self) -> float:
        """For Gymnasium, which needs one even where none is known."""
        rate = round(self.rate or 30, 6)
        return int(rate) if rate % 1 == 0 else rate

    def max_episode_steps(self) -> int | None:
        return math.ceil(self.limit) if self.limit < math.inf else None


def pace_of(environment: Any) -> Pace:
    """What each layer of a stack makes of the pace of the one inside it."""
    pace = Pace()
    for layer in reversed(list(walk(environment))):
        pace = getattr(type(layer), "_paced", _of_foreign)(layer, pace)
        metadata = _own_metadata(layer)
        if isinstance(metadata, Mapping):
            rate = metadata.get("render_fps") or metadata.get("video.frames_per_second")
            pace = pace._replace(rate=rate or pace.rate)
    return pace


def shared(paces: Iterable[Pace]) -> Pace:
    """What holds for all of several members."""
    rates, limits = zip(*paces, strict=True)
    return Pace(rates[0] if len(set(rates)) == 1 else None, max(limits))


def _own_metadata(layer: Any) -> Any:
    """What the layer or its class holds. No property is run, since that may forward."""
    held = (getattr(owner, "__dict__", {}) for owner in (layer, *type(layer).__mro__))
    return next((names["metadata"] for names in held if "metadata" in names), None)


def _of_foreign(layer: Any, inner: Pace) -> Pace:
    if hasattr(type(layer), "control_timestep"):
        inner = inner._replace(rate=1 / layer.control_timestep())
    # Where Gymnasium's TimeLimit keeps its limit, and where dm_control does.
    own = getattr(layer, "__dict__", {})
    limits = (own.get("_max_episode_steps"), own.get("_step_limit"))
    return inner.limited(next((x for x in limits if isinstance(x, (int, float))), None))
