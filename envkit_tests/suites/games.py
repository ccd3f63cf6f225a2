"""Sources for the tests of Atari and of several players."""

import gymnasium
import numpy as np
from gymnasium import spaces


def gym_game(game="Breakout", frames=40, **arguments):
    """Gymnasium's own game, with no frame skip and no sticky actions."""
    return gymnasium.make(
        f"ale_py:ALE/{game}-v5",
        frameskip=1,
        repeat_action_probability=0.0,
        max_num_frames_per_episode=frames,
        **arguments,
    )


class ListGame:
    """Two agents in old gym's style. The first is done on step 2, and the second on step 4."""

    observation_space = [spaces.Box(1, 9, (1,)), spaces.Box(-9, 9, (2,))]
    action_space = [spaces.Discrete(2), spaces.Discrete(3)]

    def seed(self, seed):
        self.seeded = seed

    def reset(self):
        self.steps = 0
        return self.observe()

    def observe(self):
        return [np.full(1, self.steps + 1.0), np.full(2, -float(self.steps))]

    def step(self, actions):
        self.steps += 1
        return self.observe(), [a + 1 for a in actions], [self.steps >= 2, self.steps >= 4], {}
