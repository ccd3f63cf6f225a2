import gymnasium
import pytest

import envkit
from envkit_tests.suites.against_raw import assert_agent_ready

IDS = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith(
        ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")
    )
]
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def test_the_list_is_not_empty():
    assert {"CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"} < set(IDS)


@pytest.mark.parametrize("name", IDS)
@pytest.mark.usefixtures("no_seed_notes")
def test_every_classic_and_toy_task(name):
    raw, seeds = gymnasium.make(name), iter([7])
    assert_agent_ready(
        f"gym:{name}", lambda: raw.reset(seed=next(seeds, None)), lambda a: raw.step(a)[1], 210
    )
    envkit.testing.assert_conforms(lambda seed: envkit.load(f"gym:{name}", seed=seed), steps=60)


def test_arguments_reach_the_suite():
    env = envkit.load("gym:FrozenLake-v1", map_name="8x8", max_episode_steps=1)
    assert env.observation_spec().num_values == 64
    assert [env.step(0).last() for _ in range(2)] == [False, True]
    with pytest.raises(TypeError, match="Did you mean 'map_name'"):
        envkit.load("gym:FrozenLake-v1", mapname="8x8")


def test_an_id_may_name_its_module():
    assert envkit.load("gym:gymnasium.envs:CartPole-v1").action_spec().num_values == 2
    with pytest.raises(ImportError, match="no_such_package"):
        envkit.load("gym:no_such_package:Thing-v0")


def test_ids_that_gymnasium_has_retired_are_not_listed(monkeypatch):
    def _raise_moved():
        raise ImportError("It has moved.")

    spec = gymnasium.envs.registration.EnvSpec("Moved-v0", _raise_moved)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    tasks = envkit.suites.list_tasks("gym")
    assert "CartPole-v1" in tasks and not {"Moved-v0", "GymV21Environment-v0"} & set(tasks)


def test_an_unknown_id_says_how_to_name_its_module():
    with pytest.raises(ValueError, match="no task 'Reach-v9'.*gym:MODULE:ID"):
        envkit.load("gym:Reach-v9")
    with pytest.raises(ValueError, match="Importing json did not register it"):
        envkit.load("gym:json:Reach-v9")
