"""Attributes anywhere in a stack, beneath Gymnasium's wrappers too, which forward none."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from envkit.core.bridge import Bridge, assign_after_rebuilding
from envkit.core.trainer_queries import as_seen_through
from envkit.core.walking import walk
from envkit.core.wrapper import has_own

_MISSING = object()


def attribute(environment: Any, name: str) -> Any:
    """The outermost attribute of that name, which may have dots."""
    head, *rest = name.split(".")
    for layer in walk(environment):
        if (found := getattr(layer, head, _MISSING)) is not _MISSING:
            above = itertools.takewhile(lambda item: not has_own(item, head), walk(environment))
            return as_seen_through(above, name)(functools.reduce(getattr, rest, found))
    return getattr(environment, head)  # For its own error.


def set_attribute(environment: Any, name: str, value: Any, force: bool = True) -> bool:
    """Sets it on the layer that has it, or with `force` on the outermost. Says whether it did."""
    stack = list(walk(environment))
    holders = itertools.chain(
        (layer for layer in stack if has_own(layer, name)),
        (layer for layer in reversed(stack) if hasattr(layer, name)),
        [environment] * force,
    )
    if (holder := next(holders, None)) is not None:
        setattr(holder, name, value)
        for layer in itertools.takewhile(lambda item: item is not holder, stack):
            if isinstance(layer, Bridge):
                again = functools.partial(set_attribute, name=name, value=value)
                assign_after_rebuilding(layer, name, again)
    return holder is not None


def forwarded(holder: str, name: str) -> Any:
    """A property that reads and sets `name` on the attribute `holder`."""
    return property(
        lambda self: getattr(getattr(self, holder), name),
        lambda self, value: setattr(getattr(self, holder), name, value),
        doc=f"The `{name}` of the normalisers inside.",
    )
