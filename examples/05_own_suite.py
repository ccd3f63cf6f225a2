"""Brings a private simulator in as a suite, so that loaders, recipes and configs can name it."""

import gymnasium
import numpy as np

import envkit


class Tank(gymnasium.Env):
    """Keep a leaking tank at its target level."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(0, 0.2, (1,))

    def __init__(self, target, leak=0.1):
        self.target, self.leak = target, leak

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.steps = self.np_random.uniform(size=1), 0
        return self.level, {}

    def step(self, action):
        self.level = np.minimum(self.level * (1 - self.leak) + action, 1)
        self.steps += 1
        return self.level, -abs(self.level - self.target), False, self.steps == 50, {}


TARGETS = {"half": 0.5, "full": 1.0}


def load_tank(task, seed, **arguments):
    # envkit bridges a Gymnasium environment, and gives it the seed at its first reset.
    return Tank(TARGETS[task], **arguments)


def leak(env, value):
    env.unwrapped.leak = value


envkit.register_suite("tank", load_tank, tasks=TARGETS)

print(envkit.check(lambda seed: envkit.make_environment("tank", "half", seed=seed), steps=200))

env = envkit.recipes.dreamer("tank_full", state_only=True, randomize={leak: (0.05, 0.2)}, seed=0)
loop = envkit.EnvironmentLoop(env, envkit.RandomActor(env.action_spec(), seed=0))
for _ in range(3):
    episode_return = loop.run_episode()["episode_return"]
    print(f"leak {env.get_info()['parameters']['leak']:.3f}: return {episode_return:.1f}")

config = envkit.to_config(envkit.recipes.dreamer("tank_full", state_only=True, leak=0.2))
print(envkit.from_config(config))
