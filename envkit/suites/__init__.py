"""Loads environments by name, from suites that users can add to."""

from envkit.suites.registry import list_suites, list_tasks, load, register_suite

__all__ = ["list_suites", "list_tasks", "load", "register_suite"]
