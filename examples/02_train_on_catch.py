"""Trains a NumPy Q-learner, with Acme's actor interface, on bsuite's catch.

Needs the `bsuite` extra.
"""

import collections

import numpy as np

import envkit
from envkit import loops


class QLearner:
    def __init__(self, spec, seed):
        self.exploration = 0.1
        self._num_actions = spec.actions.num_values
        self._values = collections.defaultdict(lambda: np.zeros(self._num_actions))
        self._rng = np.random.default_rng(seed)

    def select_action(self, observation):
        if self._rng.random() < self.exploration:
            return self._rng.integers(self._num_actions)
        return self._values[observation.tobytes()].argmax()

    def observe_first(self, timestep):
        self._timestep = timestep

    def observe(self, action, next_timestep):
        self._transition = self._timestep.observation, action, next_timestep
        self._timestep = next_timestep

    def update(self):
        observation, action, after = self._transition
        target = after.reward + after.discount * self._values[after.observation.tobytes()].max()
        values = self._values[observation.tobytes()]
        values[action] += 0.5 * (target - values[action])


env = envkit.make_environment("bsuite", "catch/0", seed=0)
agent = QLearner(envkit.make_environment_spec(env), seed=0)
envkit.EnvironmentLoop(env, agent, logger=loops.NoOpLogger()).run(num_episodes=1500)

agent.exploration = 0
evaluation = envkit.EnvironmentLoop(env, agent, should_update=False)
mean = np.mean([evaluation.run_episode()["episode_return"] for _ in range(200)])
print(f"mean return over 200 episodes: {mean:.2f}")
assert mean > 0.9
