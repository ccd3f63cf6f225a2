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
    twin = envkit.from_config(envkit.config.to_config(env))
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
    found = []
    for degrees in (low - 1, low + 1, high - 1, high + 1):
        env.physics.named.data.qpos[joint] = np.radians(degrees)
        found.append(holds(env, "joint_angle"))
    assert found == [False, True, True, False]


def holds(env, constraint, coefficient=1.0):
    return env.own_constraints(coefficient)[constraint](env, None)


@pytest.mark.parametrize(
    ("task", "constraint", "field", "name", "limit"),
    [
        ("cartpole:balance", "slider_position", "qpos", "slider", 1.5),
        ("cartpole:swingup", "slider_position", "qpos", "slider", 2),
        ("cartpole:balance", "slider_acceleration", "qacc", "slider", 10),
        ("cartpole:swingup", "slider_acceleration", "qacc", "slider", 130),
        ("cartpole:balance", "balance_velocity", "qvel", "hinge_1", 0.5),
        ("walker:walk", "joint_angle", "qpos", "left_knee", np.radians(15)),
        ("walker:walk", "joint_velocity", "qvel", "left_knee", -65),
        ("walker:walk", "dangerous_fall", "xmat", ("torso", "zx"), 0.5),
        ("quadruped:run", "joint_velocity", "qvel", "knee_back_left", 20),
        ("quadruped:run", "foot_force", "sensordata", "force_toe_back_left", 20_000 / 3**0.5),
        ("humanoid:walk", "joint_velocity", "qvel", "left_elbow", 90),
        ("humanoid:walk", "dangerous_fall", "sensordata", "head_touch", 100),
        ("humanoid:walk", "dangerous_fall", "sensordata", "torso_touch", 100),
        ("humanoid:walk", "foot_force", "sensordata", "right_left_foot_touch", 8_000),
    ],
)
def test_limits_scale_with_the_coefficient(task, constraint, field, name, limit):
    env = envkit.load(f"control:{task}")
    for coefficient in (1, 0.5):
        for share in (0.99, 1.01):
            getattr(env.physics.named.data, field)[name] = share * coefficient * limit
            assert holds(env, constraint, coefficient) == (share < 1)


@pytest.mark.parametrize(
    ("domain", "least"), [("walker", 0.5), ("quadruped", 0.65), ("humanoid", 0.5)]
)
def test_how_upright_a_torso_must_be(domain, least):
    env = envkit.load(f"control:{domain}:walk")
    for cosine in (least - 0.01, least + 0.01):
        env.physics.named.data.xmat["torso", "zz"] = cosine
        assert holds(env, "upright", 0.5) == (cosine > least)


@pytest.mark.parametrize(("coefficient", "angle"), [(1, 0.15), (0.5, 1.15)])
def test_a_pole_may_turn_fast_only_away_from_the_top(coefficient, angle):
    env = envkit.load("control:cartpole:swingup")
    for turned in (angle - 0.01, angle + 0.01):
        with env.physics.reset_context():
            env.physics.data.qpos[1], env.physics.data.qvel[1] = turned, 9
        assert holds(env, "balance_velocity", coefficient) == (turned > angle)


@pytest.mark.parametrize(
    ("domain", "names"),
    [
        ("walker", ("dangerous_fall", "upright")),
        ("quadruped", ("upright", "foot_force")),
        ("humanoid", ("upright", "dangerous_fall", "foot_force")),
    ],
)
def test_the_agent_sees_the_constraints_only_if_it_asks(domain, names):
    env = realworld(domain, "walk", multi_objective=True)
    sensors = {*envkit.load(f"control:{domain}:walk").observation_spec(), "dummy"}
    assert set(env.reset().observation) == sensors
    assert env.constraint_names == ("joint_angle", "joint_velocity", *names)
    assert len(env.get_info()["constraints"]) == 2 + len(names)
    assert set(realworld(domain, "walk", safety_coeff=1).observation_spec()) == {
        *sensors,
        "constraints",
    }


def test_a_perfect_balancer_loses_nothing_to_the_delay():
    env = realworld("cartpole", "balance", "hard", noise=0, time_limit=1)
    env.reset()
    with env.physics.reset_context():
        env.physics.data.qpos[:] = 0
    assert sum(env.step([0]).reward for _ in range(100)) == pytest.approx(100)


def test_a_schedule_moves_by_the_presets_deviation():
    env = realworld("cartpole", "balance", "hard", seed=0, schedule="random_walk")
    (layer,) = (w for w in envkit.to_config(env)["wrappers"] if "Physics" in w["name"])
    assert layer["kwargs"]["std"] == 0.15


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
