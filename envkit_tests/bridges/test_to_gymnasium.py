import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import envkit
from envkit import specs, wrappers
from envkit.testing import fakes
from envkit_tests.contract.cases_general import mixed
from envkit_tests.sources import Echo, Sloppy, paying
from envkit_tests.specs.test_spaces import SPACES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")
NAMES = [
    "gym:CartPole-v1",
    "gym:Pendulum-v1",
    "gym:Blackjack-v1",
    pytest.param("control:cartpole:swingup", marks=pytest.mark.extras),
    pytest.param("bsuite:catch_noise/0", marks=pytest.mark.extras),
    pytest.param("bsuite:cartpole/0", marks=pytest.mark.extras),
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("build", [envkit.load, envkit.make_environment])
def test_check_env_passes_and_seeds_are_honoured(build, name):
    env = envkit.to_gymnasium(build(name))
    check_env(env, skip_render_check=True)

    def starts(seed):
        return [env.reset(seed=seed)[0], *(env.reset()[0] for _ in range(5))]

    assert data_equivalence(starts(1), starts(1), exact=True)
    assert not data_equivalence(starts(1), starts(2))


def test_check_env_passes_on_nested_and_one_hot_specs():
    env = wrappers.OneHotActionWrapper(wrappers.ObservationActionRewardWrapper(mixed()))
    check_env(envkit.to_gymnasium(env))


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_there_and_back_is_the_same(name):
    raw, back = gymnasium.make(name), envkit.to_gymnasium(envkit.load(f"gym:{name}"))
    assert (back.observation_space, back.action_space) == (raw.observation_space, raw.action_space)
    np.testing.assert_equal(back.reset(seed=5), raw.reset(seed=5))
    raw.action_space.seed(0)
    for _ in range(220):
        action = raw.action_space.sample()
        result = raw.step(action)
        np.testing.assert_equal(back.step(action), result)
        if result[2] or result[3]:
            np.testing.assert_equal(back.reset(), raw.reset())


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("layer", [wrappers.StepLimitWrapper, wrappers.DmEnvWrapper])
def test_every_space_comes_back_with_its_values(space, layer):
    env = envkit.to_gymnasium(layer(wrappers.GymWrapper(Echo(space))))
    assert env.observation_space == env.action_space == space
    assert env.reset()[0] in space
    action = space.sample()
    np.testing.assert_equal(env.step(action)[0], action)


@pytest.mark.parametrize(("discount", "ending"), [(0.9, (False, True)), (0, (True, False))])
def test_only_discount_0_is_termination(discount, ending):
    env = envkit.to_gymnasium(paying([0, 1], [0, discount]))
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), ending]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    "vector", [gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv]
)
def test_vector_environments(vector):
    ours = vector([lambda: envkit.to_gymnasium(envkit.make_environment("gym:CartPole-v1"))] * 2)
    theirs = gymnasium.make_vec("CartPole-v1", 2, "sync")
    np.testing.assert_equal(ours.reset(seed=1)[0], theirs.reset(seed=1)[0])
    for _ in range(30):
        np.testing.assert_equal(ours.step(np.array([0, 1]))[:4], theirs.step(np.array([0, 1]))[:4])
    ours.close()


def test_rendering_and_options():
    env = envkit.to_gymnasium(envkit.make_environment("gym:CartPole-v1"), "rgb_array")
    assert env.reset(options={"low": 0.125, "high": 0.125})[0].tolist() == [0.125] * 4
    assert np.abs(env.reset()[0]).max() <= 0.05
    assert env.render().shape == (400, 600, 3)
    with pytest.raises(envkit.UnsupportedError, match="no RGB frames"):
        envkit.to_gymnasium(fakes.CountingEnvironment(), "rgb_array")


def test_what_gymnasium_cannot_hold_or_seed():
    with pytest.raises(ValueError, match="to_gymnasium: reward: Gymnasium needs one number"):
        envkit.to_gymnasium(paying([[1, 2]], spec=specs.Array((2,), float)))
    with pytest.raises(envkit.UnsupportedError, match="Sloppy cannot reseed.*may be empty"):
        envkit.to_gymnasium(Sloppy(specs.Array((), float), float)).reset(seed=0)
