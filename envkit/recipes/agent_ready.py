"""The wrappers that Acme-style agents expect."""

from __future__ import annotations

import dm_env

from envkit import wrappers
from envkit.core.wrapper import EnvironmentWrapper


def agent_ready(environment: dm_env.Environment, concat_observations: bool) -> EnvironmentWrapper:
    """Actions in [-1, 1], clipped, and everything in single precision."""
    if concat_observations:
        environment = wrappers.ConcatObservationWrapper(environment)
    environment = wrappers.CanonicalSpecWrapper(environment, clip=True)
    return wrappers.SinglePrecisionWrapper(environment)
