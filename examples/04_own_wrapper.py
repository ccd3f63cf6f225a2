"""Writes a wrapper with per-episode state, and has `check` prove it."""

import numpy as np

import envkit
from envkit import specs, wrappers


class Velocity(wrappers.EpisodeWrapper):
    """Observes the change since the last step."""

    def __init__(self, environment):
        super().__init__(environment)
        inner = environment.observation_spec()
        self._set_specs(observations=specs.Array(inner.shape, inner.dtype))

    def _on_first(self, timestep):
        self._previous = timestep.observation.copy()
        return self._on_step(timestep)

    def _on_step(self, timestep):
        change, self._previous = timestep.observation - self._previous, timestep.observation.copy()
        return timestep._replace(observation=change)


def make(seed):
    return Velocity(envkit.load("gym:CartPole-v1", seed=seed))


report = envkit.check(make)
print(report)
assert report.ok and not np.any(make(0).reset().observation)
