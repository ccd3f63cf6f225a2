import gymnasium
import pytest

import envkit
from envkit import suites
from envkit.testing import fakes


def test_a_suite_of_ones_own():
    calls = []

    def loader(task, seed, length=5):
        calls.append((task, seed, length))
        return fakes.CountingEnvironment(length)

    envkit.register_suite("lab", loader, tasks=["arm:reach"], concat_observations=True)
    env = envkit.make_environment("lab", "arm:reach", seed=3, length=2)
    assert (calls, env.observation_spec().shape) == ([("arm:reach", 3, 2)], (2,))
    assert "lab" in suites.list_suites() and suites.list_tasks("lab") == ["arm:reach"]
    with pytest.raises(ValueError, match="Did you mean 'arm:reach'"):
        envkit.load("lab:arm:raech")
    with pytest.raises(ValueError, match="'lab' is taken"):
        envkit.register_suite("lab", loader)


def test_a_gymnasium_environment_from_a_loader_is_bridged_and_seeded():
    envkit.register_suite("mine", lambda task, seed: gymnasium.make(task))
    start = envkit.load("mine:CartPole-v1", seed=4).reset().observation
    assert start.tolist() == gymnasium.make("CartPole-v1").reset(seed=4)[0].tolist()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gmy:CartPole-v1", "Did you mean 'gym'"),
        ("gym:cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("CartPole-v1", "SUITE:TASK"),
        pytest.param("control:walker:wlak", "mean 'walker:walk'", marks=pytest.mark.extras),
        pytest.param("bsuite:cacth/0", "mean 'catch/0'", marks=pytest.mark.extras),
    ],
)
def test_a_misspelt_name_gets_suggestions(name, message):
    with pytest.raises(ValueError, match=message):
        envkit.make_environment(name)
