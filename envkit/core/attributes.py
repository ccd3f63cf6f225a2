"""Attributes anywhere in a stack, beneath Gymnasium's wrappers too, which forward none."""

from __future__ import annotations

import functools
import inspect
import itertools
import warnings
from collections.abc import Iterable
from typing import Any

from envkit.core.bridge import Bridge
from envkit.core.episode import KeepsValues
from envkit.core.taking import parts_of
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper
from envkit.specs.environment import FIELDS
from envkit.transforms.base import changes
from envkit.transforms.casting import Cast
from envkit.transforms.stages import Fieldwise, Stage

_MISSING = object()
# The methods by which trainers ask a source for values, and the fields that those belong to.
_ANSWERS = {"compute_reward": ("observation", "reward"), "action_masks": ("action",)}


def _has_own(layer: Any, name: str) -> bool:
    return inspect.getattr_static(layer, name, _MISSING) is not _MISSING


def attribute(environment: Any, name: str) -> Any:
    """The outermost attribute of that name, which may have dots."""
    head, *rest = name.split(".")
    for layer in walk(environment):
        if (found := getattr(layer, head, _MISSING)) is not _MISSING:
            above = itertools.takewhile(lambda item: not _has_own(item, head), walk(environment))
            warn_if_bypassed(head, above)
            return functools.reduce(getattr, rest, found)
    return getattr(environment, head)  # For its own error.


def set_attribute(environment: Any, name: str, value: Any, force: bool = True) -> bool:
    """Sets it on the layer that has it, or with `force` on the outermost. Says whether it did."""
    stack = list(walk(environment))
    holders = itertools.chain(
        (layer for layer in stack if _has_own(layer, name)),
        (layer for layer in reversed(stack) if hasattr(layer, name)),
        [environment] * force,
    )
    if (holder := next(holders, None)) is not None:
        setattr(holder, name, value)
    return holder is not None


def changes_field(layer: Any, field: str) -> bool:
    """Whether one of envkit's layers may do more to a field than cast it."""
    if isinstance(layer, (Bridge, KeepsValues)) or not isinstance(layer, EnvironmentWrapper):
        return False
    if (parts := parts_of(layer)) is None:
        return field != "action"  # Those that drive a source repeat or add actions at most.
    return any(
        _changes(part.stage, field) for part in parts if KeepsValues not in part.kind.__mro__
    )


def _changes(stage: Stage, field: str) -> bool:
    if not isinstance(stage, Fieldwise):
        return field in stage.reads
    transform = stage.transforms[FIELDS.index(field)]
    way = "invert" if field == "action" else "apply"
    return changes(transform, way) and not isinstance(transform, Cast)


def warn_if_bypassed(name: str, above: Iterable[Any]) -> None:
    """Warns where a source's answer to a trainer ignores what the layers `above` it do."""
    for layer in above if name in _ANSWERS else ():
        for field in _ANSWERS[name]:
            if changes_field(layer, field):
                warnings.warn(
                    f"{name} is the source's own, and knows nothing of {type(layer).__name__}, "
                    f"which may change the {field}. Leave that out, or give it its own {name}.",
                    stacklevel=2,
                )
