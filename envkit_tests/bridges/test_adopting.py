"""Whatever a factory returns is bridged and seeded by one rule, at every door."""

import functools
import pickle
import sys
import types

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import recording, specs, wrappers
from envkit.cli.main import main
from envkit.testing import fakes
from envkit_tests.sources import Foreign, Sloppy
from envkit_tests.trajectories import assert_same, rollout

CARTPOLE = "gym:CartPole-v1"


def first_under(seed):
    return gymnasium.make("CartPole-v1").reset(seed=seed)[0]


factories = pytest.mark.parametrize(
    "factory",
    [
        lambda: gymnasium.make("CartPole-v1"),
        lambda seed: gymnasium.make("CartPole-v1"),
        lambda: envkit.load(CARTPOLE),
        lambda seed=None: envkit.load(CARTPOLE, seed=seed),
        lambda: wrappers.GymWrapper(gymnasium.make("CartPole-v1")),
        lambda: Foreign(envkit.load(CARTPOLE)),
    ],
)


@factories
def test_a_batch_seeds_it(factory):
    with envkit.batch.make(factory, 1, seed=4) as batch:
        assert_same(batch.reset().observation[0], first_under(envkit.batch.member_seed(4, 0)))


@factories
def test_check_seeds_it(factory):
    report = envkit.check(factory, steps=40)
    assert report.ok, report


@factories
def test_a_replay_seeds_it(factory, tmp_path):
    with recording.EpisodeRecorder(envkit.load(CARTPOLE, seed=4), tmp_path) as env:
        rollout(env, 40)
    assert recording.find_divergence(tmp_path, factory) is None


@factories
def test_a_command_seeds_it(factory, tmp_path, monkeypatch):
    module = types.ModuleType("my_tasks")
    module.__file__, module.__spec__, module.make = "my_tasks.py", sys.__spec__, factory
    monkeypatch.setitem(sys.modules, "my_tasks", module)
    assert main(["run", "my_tasks:make", "--seed=4", "--episodes=1", f"--record={tmp_path}"]) == 0
    assert_same(recording.load_episodes(tmp_path)[0].observation[0], first_under(4))


def unseedable(seed=None):
    value = np.random.default_rng(seed).random()
    return Sloppy(specs.Array((), float), functools.partial(np.maximum, value))


def test_a_seed_that_cannot_reach_the_source_is_refused(capsys, monkeypatch):
    module = types.ModuleType("my_tasks")
    module.__file__, module.__spec__, module.make = "my.py", sys.__spec__, lambda: unseedable()
    monkeypatch.setitem(sys.modules, "my_tasks", module)
    assert main(["run", "my_tasks:make", "--seed=4"]) != 0
    assert "Sloppy cannot reseed" in capsys.readouterr().err
    with envkit.batch.make(module.make, 2) as batch:
        for seed in (0, [0, 1], [None, 1]):
            with pytest.raises(envkit.UnsupportedError, match="Sloppy cannot reseed.*may be empty"):
                batch.to_gymnasium().reset(seed=seed)


def test_a_task_with_no_reseed_is_loaded_again():
    envkit.register_suite("plain", lambda task, seed: unseedable(seed))
    env = pickle.loads(pickle.dumps(envkit.make_environment("plain:x", seed=1)))
    assert envkit.to_gymnasium(env).reset(seed=2)[0] == np.float32(
        np.random.default_rng(2).random()
    )


def test_a_batch_steps_the_members_that_it_has_loaded_again():
    envkit.register_suite("plain", lambda task, seed: unseedable(seed))
    with envkit.batch.make("plain:x", 2, seed=1, agent_ready=True) as batch:
        batch.reset(), batch.to_gymnasium().reset(seed=[2, 3]), batch.step([0, 1])
        assert batch.get("actions") == [[0], [1]]
        expected = [np.random.default_rng(seed).random() for seed in (2, 3)]
        assert_same(batch.reset().observation, np.float32(expected))


def test_a_source_that_is_built_again_must_keep_its_specs():
    envkit.register_suite("sized", lambda task, seed: Sloppy(specs.Array((seed,), float), float))
    with pytest.raises(envkit.SpecError, match="other specs with seed 2"):
        envkit.load("sized:x", seed=1).reseed(2)


def test_a_replay_leaves_a_stacks_own_seeds_alone(tmp_path):
    def make():
        return wrappers.ObservationNoiseWrapper(envkit.load(CARTPOLE, seed=4), 0.1, seed=5)

    with recording.EpisodeRecorder(make(), tmp_path) as env:
        rollout(env, 40)
    assert recording.find_divergence(tmp_path, make) is None


def test_check_still_finds_a_factory_that_drops_its_seed():
    report = envkit.check(lambda seed: envkit.load(CARTPOLE), steps=40)
    assert [problem.kind for problem in report.problems] == ["determinism"]


def test_what_is_no_environment_is_refused_alike():
    envkit.register_suite("odd", lambda task, seed: 7)
    for door in (lambda: envkit.load("odd:x"), lambda: envkit.check(lambda: 7)):
        with pytest.raises(TypeError, match="must return a dm_env or a Gymnasium .*, got 7"):
            door()
    with pytest.raises(TypeError, match="make_environment: expected a dm_env"):
        envkit.make_environment(7)


@pytest.mark.parametrize(
    "make", [lambda: gymnasium.make("Pendulum-v1"), lambda: envkit.load("gym:Pendulum-v1", seed=9)]
)
def test_an_environment_in_hand_is_made_ready_as_its_name_is(make):
    named = envkit.make_environment("gym", "Pendulum-v1", seed=0)
    assert_same(rollout(envkit.make_environment(make(), seed=0), 5), rollout(named, 5))


def test_one_in_hand_is_repaired_and_concatenated_only_if_asked():
    def source():
        return Sloppy({"a": specs.Array((), float), "b": specs.Array((1,), int)}, observe)

    def observe(step):
        return {"a": 2, "b": [3]}

    plain = envkit.make_environment(source()).reset().observation
    assert_same(plain, {"a": np.float32(2), "b": np.int32([3])})
    joined = envkit.make_environment(source(), concat_observations=True)
    assert_same(joined.reset().observation, np.float32([2, 3]))


def test_what_cannot_reach_one_in_hand_is_refused():
    with pytest.raises(TypeError, match="gravity cannot reach"):
        envkit.make_environment(fakes.CountingEnvironment(), gravity=3)
    with pytest.raises(envkit.UnsupportedError, match="Sloppy cannot reseed"):
        envkit.make_environment(Sloppy(specs.Array((), float), float), seed=0)


def test_a_gymnasium_view_that_shows_a_dm_envs_specs_is_taken_for_gymnasiums():
    class View(gymnasium.Wrapper):
        observation_spec = fakes.CountingEnvironment().observation_spec

    env = envkit.make_environment(View(gymnasium.make("CartPole-v1")), seed=4)
    assert_same(env.reset().observation, first_under(4))


def test_a_duck_typed_dm_env_may_have_none_for_an_action_space():
    class Duck:
        action_space = None

        def __init__(self):
            self.inner = fakes.DiscreteEnvironment()

        def __getattr__(self, name):
            return getattr(self.inner, name)

    assert envkit.check(Duck(), steps=30).ok
