"""Public names that are imported when they are first used."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(namespace: dict[str, Any], homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` has the module of each name, or the module that it is.

    A module that has no `__dir__` is given one that lists these names too.
    """
    namespace.setdefault("__dir__", lambda: sorted({*namespace, *homes}))

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        module = importlib.import_module(homes[name])
        is_module = homes[name] == f"{namespace['__name__']}.{name}"
        namespace[name] = module if is_module else getattr(module, name)
        return namespace[name]

    return find
