import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import wrappers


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
def test_the_seed_reaches_the_constructor_and_a_later_one_builds_again(register, entry_point):
    name = register(entry_point)
    env = envkit.load(name, seed=3)
    assert env.reset().observation == goal(3)
    with envkit.batch.make(name, 2, seed=3) as batch:
        expected = [goal(envkit.batch.member_seed(3, index)) for index in range(2)]
        assert batch.reset().observation.tolist() == expected
    for late in (env, envkit.load(name)):
        view = envkit.to_gymnasium(wrappers.StepLimitWrapper(late, 9))
        assert [view.reset(seed=seed)[0] for seed in (4, None, 3)] == [goal(4), goal(4), goal(3)]


def test_a_task_that_is_built_again_still_pickles_and_restores(register):
    env = envkit.load(register(Goal), seed=3)
    env.reset()
    snapshot = env.snapshot()
    env = pickle.loads(pickle.dumps(env))
    env.reseed(4)
    assert env.step(0).first() and env.reset().observation == goal(4)
    env.restore(snapshot)
    assert env.reset().observation == goal(3)


def test_what_was_set_through_a_view_outlives_a_rebuilding(register):
    view = envkit.to_gymnasium(envkit.load(register(type("Own", (Goal,), {"bonus": 1})), seed=1))
    view.set_wrapper_attr("bonus", 5)
    assert (view.reset(seed=2)[0], view.get_wrapper_attr("bonus")) == (goal(2), 5)


def test_a_planner_does_not_build_the_task_again(register):
    class Pays(Listens):
        def step(self, action):
            return self.goal, float(action), False, False, {}

    env = envkit.load(register(Pays), seed=1)
    source, timestep = env.unwrapped, env.reset()
    planner = envkit.models.Planner(env, num_rollouts=4, planning_horizon=0)
    assert planner.select_action(timestep.observation) == 1
    assert env.unwrapped is source and env.step(1).mid()


def test_a_seed_that_the_task_fixes_is_left_alone(register):
    assert envkit.load(register(Fixed), seed=3).reset().observation == goal(9)
    env = envkit.load(register(Listens, seed=8), seed=3)
    env.reseed(4)
    assert env.reset().observation == goal(8)


def test_a_factory_must_pass_its_seed_on(register):
    register(Goal)
    for factory in (Goal, lambda seed: gymnasium.make("Goal-v0", seed=seed)):
        with envkit.batch.make(factory, 1, seed=3) as batch:
            assert batch.reset().observation == goal(envkit.batch.member_seed(3, 0))
            assert batch.to_gymnasium().reset(seed=[5])[0] == goal(5)


def test_check_finds_a_source_that_ignores_its_seed():
    class Deaf(Goal):
        def reset(self, *, seed=None, options=None):
            self.goal = goal(None)
            return self.goal, {}

        def step(self, action):
            return self.goal, 0.0, True, False, {}

    report = envkit.check(lambda: Deaf(), steps=20)
    assert [problem.kind for problem in report.problems] == ["determinism"]
    assert any("ignores the seed" in note for note in envkit.check(Deaf(), steps=20).notes)


def test_a_source_that_only_its_constructor_seeds():
    class Once(Goal):
        def reset(self):
            return self.goal

    with envkit.batch.make(Once, 1, seed=3) as batch:
        assert batch.reset().observation == goal(envkit.batch.member_seed(3, 0))
        batch.reseed(4)
        assert batch.reset().observation == goal(envkit.batch.member_seed(4, 0))
    with pytest.raises(envkit.UnsupportedError, match="Give the seed to its constructor"):
        wrappers.GymWrapper(Once(), seed=3)
