import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import specs, wrappers

pytestmark = pytest.mark.filterwarnings("ignore:.*reward returned by")


class TwoGoals(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, shape=(2,), reward=(1, -0.5)):
        self.reward_space, self.reward = spaces.Box(-1, 1, shape), np.array(reward)[()]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([1]), self.reward, False, False, {}


class Passes(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(action)


class Adds(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward.sum(), *rest


@pytest.fixture
def name(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("TwoGoals-v0", TwoGoals, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return "gym:TwoGoals-v0"


def paid(source):
    env = wrappers.GymWrapper(source)
    env.reset()
    return specs.validate(env.reward_spec(), env.step(0).reward).tolist()


def test_the_space_is_found_beneath_gymnasiums_wrappers(name):
    assert paid(gymnasium.wrappers.FlattenObservation(gymnasium.make("TwoGoals-v0"))) == [1, -0.5]
    env = pickle.loads(pickle.dumps(envkit.load(name)))
    assert env.reward_spec() == specs.BoundedArray((2,), np.float32, -1, 1)
    assert envkit.check(lambda seed: envkit.make_environment(name, seed=seed), steps=20).ok


@pytest.mark.parametrize("agent_ready", [False, True])
def test_a_batch_has_a_vector_in_each_row(name, agent_ready):
    with envkit.batch.make(name, 2, agent_ready=agent_ready) as batch:
        rewards = [batch.step([0, 0]).reward.tolist() for _ in range(2)]
    assert rewards == [[[0, 0]] * 2, [[1, -0.5]] * 2]


def test_sources_that_pay_one_number_still_do():
    assert paid(Adds(TwoGoals())) == paid(TwoGoals((1,), [0.5])) == paid(TwoGoals((), 0.5)) == 0.5
    assert paid(gymnasium.wrappers.TransformReward(TwoGoals(), np.sum)) == 0.5


def test_a_wrapper_that_changes_the_values_drops_the_bounds():
    assert paid(gymnasium.wrappers.ClipReward(TwoGoals(), 2, 3)) == [2, 2]


def test_a_wrong_guess_names_a_fix_that_works():
    source = Passes(TwoGoals())
    with pytest.raises(envkit.SpecError, match="reward: .*= env.unwrapped.reward_space"):
        paid(source)
    source.reward_space = source.unwrapped.reward_space
    assert paid(source) == [1, -0.5]
    source = TwoGoals(reward=0.5)
    with pytest.raises(envkit.SpecError, match="reward: .*reward_space = None"):
        paid(source)
    source.reward_space = None
    assert paid(source) == 0.5
