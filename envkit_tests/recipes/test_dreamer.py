import numpy as np
import pytest

import envkit
from envkit import specs
from envkit.recipes import dreamer
from envkit.recipes.dreamer_stack import suite_name
from envkit.testing import fakes
from envkit_tests.sources import Sloppy
from envkit_tests.trajectories import assert_same, rollout

extras = pytest.mark.extras


@extras
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dmc_cartpole_swingup", {"randomize": {"pole_length": (0.5, 1)}}),
        ("dmc_quadruped_walk", {"state_only": True, "precision": 16}),
        ("dmc_manip_reach_site", {"state_only": True}),
        ("dmc_locom_humanoid_run_corridor", {"state_only": True}),
        ("atari_james_bond", {"end_on_life_loss": True}),
        ("atari_pong", {"state_only": True, "start": "fixed"}),
        ("gym_LunarLander-v3", {}),
        ("gym_MiniGrid-Empty-5x5-v0", {}),
    ],
)
@pytest.mark.usefixtures("no_seed_notes")
def test_real_tasks_pass_check(name, options):
    report = envkit.check(lambda seed: dreamer(name, seed=seed, time_limit=4, **options), steps=5)
    assert report.ok and report.episodes, report


@extras
def test_a_control_task_against_the_raw_one():
    with dreamer("dmc_cup_catch", seed=0, time_limit=5) as env:
        twin = envkit.from_config(envkit.config.to_config(env))
        raw = envkit.load("control:ball_in_cup:catch", seed=0)
        first, _ = env.reset(), raw.reset()
        assert sorted(first.observation) == ["image", "position", "reward", "velocity"]
        assert_same(twin.reset(), first)
        for index in range(3):
            timestep, inner = env.step([0.5, -1]), [raw.step([0.5, -1]) for _ in range(2)]
            assert timestep.observation["reward"] == timestep.reward == sum(t.reward for t in inner)
            assert timestep.last() == (index == 2) and timestep.discount == 1
        assert_same(timestep.observation["position"], np.float32(inner[1].observation["position"]))
        assert_same(timestep.observation["image"], raw.physics.render(64, 64, 0))


@extras
def test_names():
    assert suite_name("dmc_point_mass_easy", False) == "control:point_mass:easy"
    assert suite_name("dmc_humanoid_CMU_run", False) == "control:humanoid_CMU:run"
    assert suite_name("dmc_manip_lift_brick", False) == "manipulation:lift_brick_vision"
    with pytest.raises(ValueError, match="Did you mean 'walker_walk'"):
        dreamer("dmc_walker_wakl")


@extras
def test_atari_takes_one_hot_actions_only():
    env = dreamer("atari_pong", seed=0)
    assert env.reset().observation["image"].shape == (64, 64, 3)
    frames = env.game_frames
    env.step(np.eye(6)[2])
    assert 1 <= frames <= 30 and env.game_frames == frames + 4
    with pytest.raises(ValueError, match="one-hot"):
        env.step(np.full(6, 1 / 6))


def pendulum(**options):
    return dreamer("gym_Pendulum-v1", state_only=True, seed=0, **options)


def test_fixed_starts_with_random_physics():
    env = pendulum(start="fixed", randomize={"g": (5, 15)})
    (a, first_g), (b, second_g) = [(env.reset(), env.unwrapped.g) for _ in range(2)]
    assert_same(a, b)
    assert first_g != second_g
    env = pendulum()
    assert (env.reset().observation["state"] != env.reset().observation["state"]).any()


def test_a_reseed_repeats_the_run():
    env = pendulum(randomize={"g": (5, 15)}, time_limit=4)
    expected = rollout(env, 9)
    env.reseed(0)
    assert_same(rollout(env, 9), expected)


@pytest.mark.parametrize("precision", [16, 32, 64])
def test_precision(precision):
    last = rollout(pendulum(precision=precision), 2)[1]
    assert last.reward.dtype == last.observation["reward"].dtype == f"float{precision}"


def test_a_registered_suite_with_a_dict_action():
    actions = {"arm": specs.BoundedArray((2,), float, 0, 9), "grip": specs.DiscreteArray(2)}
    envkit.register_suite("lab", lambda task, seed: fakes.CountingEnvironment(action_spec=actions))
    env = dreamer("lab_reach", state_only=True, action_key="arm")
    assert env.action_spec() == specs.BoundedArray((2,), np.float32, -1, 1)
    assert rollout(env, 2)[1].observation == {"episode": 0, "step": 2, "reward": 3}


def with_own_image(shape, dtype=np.uint8, **options):
    spec = {"image": specs.BoundedArray(shape, dtype, 9, 9), "speed": specs.Array((), float)}
    observation = {"image": np.full(shape, 9, dtype), "speed": 0.5}
    envkit.register_suite("lab", lambda task, seed: Sloppy(spec, lambda _: observation))
    return dreamer("lab_camera", **options)


@pytest.mark.parametrize("shape", [(64, 64, 3), pytest.param((20, 30, 1), marks=extras)])
def test_a_task_that_renders_nothing_keeps_its_own_image(shape):
    observation = with_own_image(shape).reset().observation
    assert sorted(observation) == ["image", "reward", "speed"]
    assert_same(observation["image"], np.full((64, 64, shape[2]), 9, np.uint8))


def test_an_own_image_must_be_a_picture():
    with pytest.raises(envkit.SpecError, match="observation/image: is float32.*state_only"):
        with_own_image((64, 64, 3), np.float32)


@extras
def test_a_task_that_renders_moves_its_own_image_unless_told_not_to_render():
    name = "gym_MiniGrid-Empty-5x5-v0"
    assert dreamer(name).observation_spec()["state_image"].shape == (7, 7, 3)
    assert sorted(dreamer(name, render_mode=None).reset().observation) == [
        "direction",
        "image",
        "reward",
    ]
