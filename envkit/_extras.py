"""Imports optional dependencies on first use."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from envkit.errors import MissingExtraError


def install_hint(extra: str) -> str:
    """The sentence that says how to install an extra."""
    return f'Install envkit again with that extra. In a clone, run: pip install ".[{extra}]"'


def require(module: str, extra: str, note: str = "") -> Any:
    """Returns `module`, or raises one error that says which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name or module} is not installed; it comes with envkit's {extra!r} extra"
            f"{f' ({note})' if note else ''}. {install_hint(extra)}",
            name=error.name,
        ) from None


def loaded_class(module: str, name: str) -> Any:
    """An extra's class, for `isinstance`. Until its module is imported, (), which nothing is."""
    return getattr(sys.modules.get(module), name, ())
