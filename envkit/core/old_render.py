"""Frames from sources that are told their mode on each call, as old gym and PettingZoo were."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from envkit.core.bridge import Bridge
from envkit.core.infos import copied
from envkit.core.walking import walk

_RGB = "rgb_array"


class RendersByMode(Bridge):
    """A bridge whose source may have `render(mode=...)` in place of a `render_mode`."""

    def render(self, *args: Any, **kwargs: Any) -> Any:
        """A copy of what the source's `render` gives. An old one is asked for an RGB frame."""
        old = None if args or "mode" in kwargs else _old_render(self._environment)
        if old is None or not gives_frames(self._environment):
            return super().render(*args, **kwargs)
        return copied(old(mode=_RGB, **kwargs), {})


def gives_frames(source: Any) -> bool:
    """Whether a source of either kind renders RGB frames. Nothing is rendered."""
    if (old := _old_render(source)) is not None:
        if inspect.signature(old).parameters["mode"].default == _RGB:
            return True
        metadata = getattr(source, "metadata", None)
        listed = metadata if isinstance(metadata, Mapping) else {}
        if modes := listed.get("render.modes") or listed.get("render_modes"):
            return _RGB in modes
    return has_rgb_mode(source)


def has_rgb_mode(source: Any) -> bool:
    return hasattr(source, "render") and getattr(source, "render_mode", _RGB) == _RGB


def _old_render(source: Any) -> Callable[..., Any] | None:
    """The outermost `render` that takes a mode, unless the source was given one when made."""
    if getattr(source, "render_mode", None) is not None:
        return None
    for layer in walk(source, ["env", "aec_env"]):
        render: Any = getattr(layer, "render", None)
        with contextlib.suppress(TypeError, ValueError):  # There is none, or it has no signature.
            parameters = inspect.signature(render).parameters
            if "mode" in parameters:
                return render
            if not parameters and not hasattr(layer, "unwrapped"):
                break  # It draws for itself, and only happens to hold an environment.
    return None
