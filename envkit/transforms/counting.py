"""Counts steps against a limit."""

from __future__ import annotations

from typing import Any


class StepCounter:
    """Counts an episode's steps against a limit, for one environment or a batch."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.steps: Any = 0

    def step(self, first: Any) -> Any:
        """Takes whether the timestep is FIRST, and returns whether it reaches the limit."""
        self.steps = (self.steps + 1) * (1 - first)
        return self.steps >= self.limit
