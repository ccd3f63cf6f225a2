import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import wrappers

pytestmark = pytest.mark.filterwarnings("error:.*constructor")


def goal(seed):
    return np.array(np.random.default_rng(seed).random())


class Goal(gymnasium.Env):
    """Like Meta-World, it draws its goal when it is built, and its reset drops the seed."""

    observation_space, action_space = spaces.Box(0, 1, (), np.float64), spaces.Discrete(2)

    def __init__(self, seed=None):
        self.goal = goal(seed)

    def reset(self, *, seed=None, options=None):
        return self.goal, {}


class Listens(Goal):
    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        return self.goal, {}


class Fixed(Listens):
    def __init__(self, seed=9):
        super().__init__(seed)


@pytest.fixture
def register(monkeypatch):
    def named(entry_point, **arguments):
        spec = gymnasium.envs.registration.EnvSpec("Goal-v0", entry_point, kwargs=arguments)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return "gym:Goal-v0"

    return named


@pytest.mark.parametrize("entry_point", [Goal, Listens, lambda seed: Listens(seed)])
def test_the_seed_reaches_the_constructor_and_a_later_one_warns(register, entry_point):
    name = register(entry_point)
    env = envkit.load(name, seed=3)
    assert env.reset().observation == goal(3)
    with envkit.batch.make(name, 2, seed=3) as batch:
        expected = [goal(envkit.batch.member_seed(3, index)) for index in range(2)]
        assert batch.reset().observation.tolist() == expected
    for late in (env, envkit.load(name)):
        with pytest.warns(UserWarning, match="takes a seed in its constructor.*build it again"):
            late.reseed(4)


def test_a_seed_that_the_task_fixes_is_left_alone(register):
    assert envkit.load(register(Fixed), seed=3).reset().observation == goal(9)
    env = envkit.load(register(Listens, seed=8), seed=3)
    env.reseed(4)
    assert env.reset().observation == goal(8)
    with pytest.warns(UserWarning, match="its reset ignores seeds"):
        assert envkit.load(register(Goal, seed=8), seed=3).reset().observation == goal(8)


def test_a_factory_must_pass_its_seed_on(register):
    register(Goal)
    for factory in (Goal, lambda seed: gymnasium.make("Goal-v0", seed=seed)):
        with envkit.batch.make(factory, 1, seed=3) as batch:
            assert batch.reset().observation == goal(envkit.batch.member_seed(3, 0))
    for factory in (lambda: Goal(), lambda: gymnasium.make("Goal-v0")):
        with pytest.warns(UserWarning, match="its reset ignores seeds"):
            envkit.batch.make(factory, 1, seed=3).close()


def test_a_source_that_only_its_constructor_seeds():
    class Once(Goal):
        def reset(self):
            return self.goal

    with envkit.batch.make(Once, 1, seed=3) as batch:
        assert batch.reset().observation == goal(envkit.batch.member_seed(3, 0))
    with pytest.raises(envkit.UnsupportedError, match="Give the seed to its constructor"):
        wrappers.GymWrapper(Once(), seed=3)
