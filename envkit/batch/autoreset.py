"""Gymnasium's three ways to restart a member."""

from __future__ import annotations

from typing import Any

from envkit._arguments import one_of

NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"


def mode_name(owner: str, mode: Any) -> str:
    """The value of an `AutoresetMode`, which Gymnasium 1.0 lacks."""
    modes = (NEXT_STEP, SAME_STEP, DISABLED)
    return one_of(owner, "autoreset_mode", getattr(mode, "value", mode), modes)
