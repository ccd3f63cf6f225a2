"""Step types as arrays hold them."""

from __future__ import annotations

import dm_env
import numpy as np
from dm_env import StepType

# Plain ints: NumPy compares arrays with them several times faster than with an enum.
FIRST, MID, LAST = map(int, (StepType.FIRST, StepType.MID, StepType.LAST))


STEP_TYPE = dm_env.specs.BoundedArray((), np.int8, FIRST, LAST, "step_type")
