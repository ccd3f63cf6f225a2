"""Seeds and generators' streams reach through whatever stands in the middle of a stack."""

import functools
import random

import numpy as np
import pytest

import envkit
from envkit import recording, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Foreign, Forwarding
from envkit_tests.trajectories import assert_same, rollout

NOISE = functools.partial(wrappers.ObservationNoiseWrapper, std=1.0)


def through_gymnasium(env):
    return wrappers.GymWrapper(envkit.to_gymnasium(env))


class OwnName(Foreign):
    _env = property(lambda self: self.inner)

    def __init__(self, env):
        self.inner = env


middles = pytest.mark.parametrize(
    "middle", [Foreign, Forwarding, OwnName, wrappers.DmEnvWrapper, through_gymnasium]
)


def zeros():
    return fakes.ContinuousEnvironment(observation_dim=3, dtype=np.float64)


@middles
def test_layers_with_one_seed_draw_as_they_would_side_by_side(middle):
    apart = NOISE(middle(NOISE(zeros(), seed=5)), seed=5)
    once, expected = NOISE(zeros(), seed=5).reset(), NOISE(NOISE(zeros(), seed=5), seed=5).reset()
    np.testing.assert_array_equal(apart.reset().observation, expected.observation)
    assert not np.allclose(expected.observation, 2 * once.observation)


@middles
def test_a_reseed_reaches_the_layers_beneath(middle):
    env = NOISE(middle(NOISE(zeros())))
    env.reseed(5)
    assert_same(env.reset().observation, NOISE(NOISE(zeros(), seed=5), seed=5).reset().observation)


@middles
def test_a_batchs_seed_reaches_the_layers_beneath(middle):
    def first(*layers):
        with envkit.batch.make(zeros, 2, seed=0, wrappers=[NOISE, *layers]) as batch:
            return batch.reset().observation

    assert_same(first(middle), first())


def test_check_finds_a_wrapper_with_a_generator_that_a_reseed_misses():
    class Noisy(Foreign):
        generator = random.Random()

        def step(self, action):
            timestep = self._env.step(action)
            return timestep._replace(reward=timestep.reward and self.generator.random())

    report = envkit.check(lambda: Noisy(envkit.load("gym:CartPole-v1")), steps=40)
    assert [(item.layer, item.kind) for item in report.problems] == [("Noisy", "determinism")]


def test_a_recording_knows_the_seed_from_beneath_another_librarys_wrapper(tmp_path):
    def make(seed):
        return Foreign(envkit.load("gym:CartPole-v1", seed=seed))

    with recording.EpisodeRecorder(make(8), tmp_path) as env:
        rollout(env, 30)
    assert recording.load_episodes(tmp_path)[0].seed == 8
    assert recording.find_divergence(tmp_path, make) is None


def test_layers_still_end_at_a_bridge_or_another_librarys_wrapper():
    for middle in (Forwarding(zeros()), wrappers.DmEnvWrapper(NOISE(zeros()))):
        env = NOISE(middle)
        assert wrappers.layers(env) == [env, middle]


def test_a_batchs_seed_reaches_a_wrapper_with_a_reseed_of_its_own():
    class Own(wrappers.EnvironmentWrapper):
        def reseed(self, seed):
            self.seed = seed
            super().reseed(seed)

    with envkit.batch.make(zeros, 1, seed=0, wrappers=[Own, Foreign]) as batch:
        assert batch.get("_env.seed") == [envkit.batch.member_seed(0, 0)]
