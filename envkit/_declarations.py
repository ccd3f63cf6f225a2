"""Facts that a class declares of its methods. An override voids them, unless it declares again."""

from __future__ import annotations

from collections.abc import Set
from typing import Any


def voided_by(item: Any, fact: str, methods: Set[str]) -> str | None:
    """The one of `methods` that an object or a class overrides without declaring `fact` again."""
    owners = item.__mro__ if isinstance(item, type) else (item, *type(item).__mro__)
    for owner in owners:
        names = getattr(owner, "__dict__", {}).keys()
        if fact in names:
            return None
        if not names.isdisjoint(methods):
            return min(names & methods)
    return None


def declares(item: Any, fact: str, methods: Set[str]) -> bool:
    """Whether the attribute `fact` is true, and was set with `methods` as they now are."""
    kind = item if isinstance(item, type) else type(item)
    is_true = getattr(item, "__dict__", {}).get(fact, getattr(kind, fact, False))
    return is_true and voided_by(item, fact, methods) is None


def overrides(item: Any, base: type, *methods: str) -> bool:
    """Whether the object's class has any of `methods` otherwise than `base` has."""
    return any(getattr(type(item), name) is not getattr(base, name) for name in methods)
