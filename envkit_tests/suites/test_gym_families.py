import gymnasium
import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit_tests.versions import installed

pytestmark = pytest.mark.extras


@pytest.mark.parametrize(
    "name",
    ["LunarLander-v3", "CarRacing-v3", "MiniGrid-DoorKey-5x5-v0", "AdroitHandDoorSparse-v1"],
)
@pytest.mark.usefixtures("no_seed_notes")
def test_tasks_load_by_id_alone_and_pass_check(name):
    def make(seed):
        return envkit.make_environment("gym", name, seed=seed, max_episode_steps=3)

    report = envkit.check(make, steps=14)
    assert report.ok and report.episodes, report


@pytest.mark.parametrize("name", ["FetchReach", "HandReach", "FrankaKitchen"])
def test_robots_run_or_name_the_mujoco_that_they_need(name):
    if installed("mujoco").release >= (3, 12) and installed("gymnasium-robotics").release < (
        1,
        4,
        3,
    ):
        with pytest.raises(envkit.UnsupportedError, match='pip install "mujoco<3.12"'):
            envkit.load(f"gym:{name}")
    else:
        env = envkit.load(f"gym:{name}", seed=0)
        env.reset()
        timestep = env.step(specs.sample(env.action_spec(), 0))
        specs.validate(env.observation_spec(), timestep.observation)


def test_another_assertion_is_not_blamed_on_mujoco(monkeypatch):
    def broken():
        raise AssertionError("my own")

    spec = gymnasium.envs.registration.EnvSpec("Broken-v0", broken)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(AssertionError, match="my own"):
        envkit.load("gym:Broken-v0")


def test_a_mission_is_a_string():
    env = envkit.load("gym:minigrid:MiniGrid-Empty-5x5-v0")
    assert isinstance(env.observation_spec()["mission"], specs.StringArray)
    assert env.reset().observation["mission"].item() == "get to the green goal square"


def test_the_doors_sparse_reward_is_paid_when_it_is_open():
    env = wrappers.SparseRewardWrapper(envkit.load("gym:AdroitHandDoor-v1", seed=0))
    still = np.zeros(env.action_spec().shape)
    env.reset()
    assert env.step(still).reward == 0
    env.unwrapped.data.joint("door_hinge").qpos = 1.5
    assert env.step(still).reward == 1
