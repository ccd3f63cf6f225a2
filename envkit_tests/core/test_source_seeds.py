"""A reseed of dm_control's or bsuite's own environment equals building it with that seed."""

import pytest

import envkit
from envkit import wrappers
from envkit.suites.opengl import import_dm_control
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras


def control(domain, task):
    return lambda seed: import_dm_control("dm_control.suite").load(domain, task, {"random": seed})


def noisy_control(seed):
    noise = import_dm_control("dm_control.suite.wrappers.action_noise")
    return noise.Wrapper(control("cartpole", "swingup")(seed), 0.1)


def manipulation(seed):
    return import_dm_control("dm_control.manipulation").load("reach_site_features", seed)


def noisy_catch(seed):
    from bsuite.experiments.catch_noise import catch_noise

    return catch_noise.load(1.0, seed)


def memory(seed):
    from bsuite.environments import memory_chain

    return memory_chain.MemoryChain(2, 5, seed)


@pytest.mark.parametrize(
    "build",
    [
        control("reacher", "easy"),
        control("lqr", "lqr_2_1"),
        noisy_control,
        manipulation,
        noisy_catch,
        memory,
    ],
)
def test_a_reseed_equals_a_build(build):
    env, fresh = (wrappers.StepLimitWrapper(build(seed), 6) for seed in (1, 2))
    rollout(env, 7)
    env.reseed(2)
    assert_same([env.reset(), *rollout(env, 14)], [fresh.reset(), *rollout(fresh, 14)])


def test_views_seed_a_plain_task():
    build = control("cartpole", "swingup")
    first = build(3).reset().observation["position"]
    assert_same(envkit.to_gymnasium(build(None)).reset(seed=3)[0]["position"], first)
    with envkit.batch.make(lambda: build(None), 1) as batch:
        assert_same(batch.to_gymnasium().reset(seed=[3])[0]["position"][0], first)


def test_a_maze_in_hand_is_refused():
    maze = envkit.load("locomotion:rodent_maze_forage", cameras=False).environment
    with pytest.raises(envkit.UnsupportedError, match="cannot reseed.*envkit.load"):
        wrappers.StepLimitWrapper(maze).reseed(0)
