"""Narrows 64-bit values to 32 bits."""

from __future__ import annotations

import dm_env

from envkit import transforms
from envkit.core.acme import ConvertsTimesteps


class SinglePrecisionWrapper(ConvertsTimesteps, init_is_optional=True):
    """Casts float64 to float32 and int64 to int32, in all four specs and their values.

    Actions are cast back, inside the inner bounds. An integer that int32 cannot hold is an error.

    As in Acme, a subclass may use or replace `_convert_timestep`.

    Specs: every 64-bit leaf gets 32 bits.

    >>> from envkit.testing import fakes
    >>> env = SinglePrecisionWrapper(fakes.ContinuousEnvironment(dtype="float64"))
    >>> env.reset().observation.dtype
    dtype('float32')
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        single = transforms.SinglePrecision
        super().__init__(
            environment, observation=single, action=single, reward=single, discount=single
        )
