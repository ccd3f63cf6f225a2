"""The suites that `envkit.load` knows, which users can add to."""

from envkit.suites.registry import list_suites, list_tasks, register_suite

__all__ = ["list_suites", "list_tasks", "register_suite"]
