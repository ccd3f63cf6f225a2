"""The stack that Acme-style agents expect."""

from __future__ import annotations

from typing import Any

from envkit import wrappers
from envkit.suites.registry import get_suite, load, split_name


def make_environment(
    suite: str, task: str | None = None, *, seed: int | None = None, **arguments: Any
) -> wrappers.EnvironmentWrapper:
    """Loads a task with actions in [-1, 1], clipped, and everything in single precision.

    The control suite's observations are joined into one vector.

    >>> make_environment("gym", "Pendulum-v1", seed=0).reward_spec().dtype
    dtype('float32')

    Args:
        suite: The suite's name or, without `task`, a whole name as `load` takes it.
        task: The task's name within the suite.
        seed: Fixes the whole run.
        **arguments: Go to the suite.
    """
    name = suite if task is None else f"{suite}:{task}"
    environment = load(name, seed=seed, **arguments)
    if get_suite(split_name(name)[0]).concat_observations:
        environment = wrappers.ConcatObservationWrapper(environment)
    environment = wrappers.CanonicalSpecWrapper(environment, clip=True)
    return wrappers.SinglePrecisionWrapper(environment)
