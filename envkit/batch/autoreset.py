"""Gymnasium's three ways to restart a member."""

from __future__ import annotations

import enum
from typing import Literal

from envkit._arguments import one_of

NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"
# Any enum stands for Gymnasium's own, which 1.0 lacks.
AutoresetMode = Literal["NextStep", "SameStep", "Disabled"] | enum.Enum


def mode_name(owner: str, mode: AutoresetMode) -> str:
    """The value of an `AutoresetMode`, which Gymnasium 1.0 lacks."""
    modes = (NEXT_STEP, SAME_STEP, DISABLED)
    return one_of(owner, "autoreset_mode", getattr(mode, "value", mode), modes)
