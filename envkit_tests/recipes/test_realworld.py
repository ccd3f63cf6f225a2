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
@pytest.mark.usefixtures("no_seed_notes")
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


def joint_angle(task):
    env = envkit.load(f"control:{task}", seed=0)
    return envkit.wrappers.SafetyConstraintsWrapper(env, ["joint_angle"])


@pytest.mark.parametrize("task", ["walker:stand", "humanoid:stand", "quadruped:walk"])
def test_a_body_at_rest_keeps_its_joint_limits(task):
    env = joint_angle(task)
    rest = np.zeros(env.action_spec().shape)
    held = [env.step(rest).observation["constraints"][0] for _ in range(200)]
    assert all(held[100:])


@pytest.mark.parametrize(
    ("task", "joint", "low", "high"),
    [
        ("walker:stand", "right_hip", -30, 110),
        ("walker:stand", "left_knee", -160, 15),
        ("walker:stand", "left_ankle", -75, 60),
        ("humanoid:stand", "left_elbow", -180, 180),
        ("quadruped:walk", "knee_back_left", -60, 60),
    ],
)
def test_joint_limits_are_the_original_suites(task, joint, low, high):
    env = envkit.load(f"control:{task}")
    holds, found = env.own_constraints(1.0)["joint_angle"], []
    for degrees in (low - 1, low + 1, high - 1, high + 1):
        env.physics.named.data.qpos[joint] = np.radians(degrees)
        found.append(holds(env, None))
    assert found == [False, True, True, False]


@pytest.mark.parametrize("task", ["walk", "escape", "fetch"])
def test_the_quadruped_starts_upright_with_a_random_heading(task):
    env = realworld("quadruped", task, "hard", seed=0)
    env, headings = envkit.from_config(envkit.to_config(env)), set()
    for _ in range(4):
        env.reset()
        assert env.physics.torso_upright() == pytest.approx(1)
        assert env.physics.named.data.xpos["toe_back_left", "z"] > 0
        headings.add(env.physics.named.data.xmat["torso", "xx"])
    assert len(headings) == 4
