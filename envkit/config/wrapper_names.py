"""The wrappers that a config may name. A file reaches no other code."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from envkit import wrappers
from envkit._arguments import reads_switches, suggestion
from envkit.core.bridge import Bridge
from envkit.core.registries import WRAPPERS, claim_inherited

_Factory = TypeVar("_Factory", bound=Callable[..., Any])
_BASES = (
    wrappers.EnvironmentWrapper,
    wrappers.EpisodeWrapper,
    wrappers.TransformWrapper,
    wrappers.StatefulWrapper,
)


def _key(name: str) -> str:
    """The same for `FrameStackingWrapper`, `frame_stacking` and `frame-stacking`."""
    return re.sub(r"wrapper$", "", re.sub(r"[\s_-]", "", name).lower())


def _known() -> dict[str, Callable[..., Any]]:
    public = {name: getattr(wrappers, name) for name in wrappers.__all__}
    built_in = {
        name: item
        for name, item in public.items()
        if isinstance(item, type)
        and issubclass(item, wrappers.EnvironmentWrapper)
        and item not in _BASES
        and not issubclass(item, Bridge)
    }
    replaced = set(map(_key, WRAPPERS))
    return {k: v for k, v in built_in.items() if _key(k) not in replaced} | WRAPPERS


@reads_switches
def register_wrapper(
    wrapper: _Factory, name: str | None = None, *, replace: bool = False
) -> _Factory:
    """Lets configs name a wrapper of one's own, and returns it, so it works as a decorator.

    Args:
        wrapper: A class or function, called as `wrapper(environment, **kwargs)`, or a subclass of
            `transforms.Stateful`. A saved pipeline may also name a subclass of `Transform`.
        name: By default, its own.
        replace: Allows a name that is taken.
    """
    name = getattr(wrapper, "__name__", None) if name is None else name
    if not callable(wrapper) or not isinstance(name, str) or not _key(name):
        raise ValueError(
            f"register_wrapper: expected a class or function, then a name, got {wrapper!r}, "
            f"{name!r}."
        )
    for other, item in _known().items():
        if _key(other) == _key(name):
            if not claim_inherited("wrapper", other) and item is not wrapper and not replace:
                raise ValueError(
                    f"register_wrapper: {name!r} is taken by {other}. Give another name, or "
                    "pass replace=True."
                )
            WRAPPERS.pop(other, None)
    WRAPPERS[name] = wrapper
    return wrapper


def find_wrapper(name: str) -> Callable[..., Any]:
    known = _known()
    for other, item in known.items():
        if _key(other) == _key(name):
            return item
    # Suggested in the style that was typed, and without the suffix that all of them share.
    short = [re.sub("Wrapper$", "", other) for other in known]
    if name.islower():
        short = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", other).lower() for other in short]
    raise ValueError(
        f"There is no wrapper {name!r}. {suggestion(re.sub('_?[Ww]rapper$', '', name), short)} "
        "Your own need envkit.config.register_wrapper."
    )


def name_of(wrapper: type) -> str | None:
    return next((name for name, item in _known().items() if item is wrapper), None)
