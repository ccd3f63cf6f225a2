import numpy as np
import pytest

import envkit
from envkit.recipes import realworld
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras


@pytest.mark.parametrize(
    ("domain", "task", "difficulty"),
    [
        ("cartpole", "realworld_swingup", "easy"),
        ("walker", "walk", "hard"),
        ("quadruped", "walk", "medium"),
        ("humanoid", "stand", "hard"),
    ],
)
def test_each_domain_passes_check(domain, task, difficulty):
    def make(seed):
        return realworld(domain, task, difficulty, seed=seed, time_limit=0.05, multi_objective=True)

    report = envkit.check(make, steps=12)
    assert report.ok and report.episodes, report


@pytest.mark.parametrize(
    ("difficulty", "delay", "reward_delay", "dummies", "low", "high"),
    [("easy", 3, 10, 10, 0.9, 1.1), ("medium", 6, 20, 20, 0.7, 1.7), ("hard", 9, 40, 50, 0.5, 2.3)],
)
def test_presets(difficulty, delay, reward_delay, dummies, low, high):
    env = realworld("cartpole", "balance", difficulty, seed=0, outage_probability=0)
    timesteps = rollout(env, 45)
    positions = [t.observation["position"] for t in timesteps]
    assert sum(np.array_equal(p, positions[0]) for p in positions) == delay + 1
    assert [t.reward for t in timesteps].count(0) == reward_delay
    assert timesteps[0].observation["dummy"].shape == (dummies,)
    lengths = [env.reset() and 2 * env.physics.model.geom("pole_1").size[1] for _ in range(8)]
    assert low <= min(lengths) < max(lengths) <= high


def test_a_reseed_and_a_config_repeat_the_run():
    env = realworld("cartpole", "swingup", "hard", seed=3, time_limit=0.135, schedule="saw_wave")
    twin = envkit.config.from_config(envkit.config.to_config(env))
    expected = rollout(env, 30)
    assert expected[-1].last()
    env.reseed(3)
    assert_same([rollout(env, 30), rollout(twin, 30)], [expected] * 2)
