"""Simulators that step many members in one call."""
