"""Compares an agent-ready stack with the suite's own environment."""

import numpy as np

import envkit
from envkit import wrappers
from envkit_tests.trajectories import rollout


def assert_agent_ready(name, raw_reset, raw_step, steps):
    """Values are valid, and rewards are those of the raw environment given the same actions."""
    env = envkit.make_environment(name, seed=7)
    source, calls = wrappers.layers(env)[-1].environment, []
    step = source.step

    def spy(action):
        calls.append(action.copy() if isinstance(action, np.ndarray) else action)
        return step(action)

    source.step = spy
    timesteps = rollout(wrappers.ValidatingWrapper(env), steps)
    actions = iter(calls)
    for timestep in timesteps:
        if timestep.first():
            raw_reset()
        else:
            assert timestep.reward == np.float32(raw_step(next(actions)))
    assert len(calls) >= steps // 2
    env.close()
