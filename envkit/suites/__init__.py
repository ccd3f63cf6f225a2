"""Loads environments by name, from suites that users can add to."""

from typing import TYPE_CHECKING

from envkit._lazy import lazy_names
from envkit.suites.registry import list_suites, list_tasks, register_suite

if TYPE_CHECKING:
    from envkit.names.loading import load
else:  # It takes every kind of name, so it stands above this package.
    __getattr__ = lazy_names(globals(), {"load": "envkit.names.loading"})

__all__ = ["list_suites", "list_tasks", "load", "register_suite"]
