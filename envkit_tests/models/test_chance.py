"""A planner's rollouts have their own random draws, and leave the real ones alone."""

import random

import dm_env
import gymnasium
import numpy as np
import pytest

import envkit
from envkit import models, specs, wrappers
from envkit.testing import fakes
from envkit_tests.models.runs import run

SPEC = specs.Array((), float), specs.DiscreteArray(2)


class Coin(gymnasium.Env):
    """Pays 1 for calling a fair toss."""

    def __init__(self, toss):
        self.observation_space = gymnasium.spaces.Discrete(1)
        self.action_space = gymnasium.spaces.Discrete(2, seed=0)
        self.toss, self.own = toss, random.Random(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.toss(self)), True, False, {}


class PlainCoin(dm_env.Environment):
    def __init__(self):
        self.parts = {"coin": np.random.RandomState(0)}

    def reset(self):
        return dm_env.restart(0.0)

    def step(self, action):
        return dm_env.termination(float(action == self.parts["coin"].randint(2)), 0.0)

    def observation_spec(self):
        return SPEC[0]

    def action_spec(self):
        return SPEC[1]


def coin(toss):
    return wrappers.GymWrapper(Coin(toss), seed=0)


def coin_of_functions():
    def step(state, action, rng):
        return state, dm_env.termination(float(action == rng.integers(2)), 0.0)

    return envkit.from_functions(lambda rng: (None, dm_env.restart(0.0)), step, SPEC, seed=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: coin(lambda env: env.np_random.integers(2)),
        lambda: coin(lambda env: env.own.randrange(2)),
        lambda: coin(lambda env: env.action_space.sample()),
        lambda: models.Simulator(coin(lambda env: env.np_random.integers(2))),
        lambda: models.Simulator(PlainCoin()),
        coin_of_functions,
    ],
)
def test_each_call_of_a_coin_is_worth_a_half(make):
    env = make()
    planner = models.Planner(env, 200, 0, seed=0)
    planner.select_action(env.reset().observation)
    assert planner.action_values == pytest.approx([0.5, 0.5], abs=0.2)


def test_a_wrappers_draws_are_not_foreseen():
    env = wrappers.DroppedActionWrapper(coin(lambda env: 1), 0.5, seed=0)
    planner = models.Planner(env, 200, 0, seed=0)
    planner.select_action(env.reset().observation)
    assert planner.action_values == pytest.approx([0, 0.5], abs=0.2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: envkit.load("gym:FrozenLake-v1", seed=0),
        lambda: fakes.ScriptedEnvironment([dm_env.restart(0.0), dm_env.termination(1, 1.0)]),
        pytest.param(lambda: envkit.load("bsuite:catch_noise/0", seed=0), marks=pytest.mark.extras),
        pytest.param(lambda: envkit.load("atari:pong", seed=0), marks=pytest.mark.extras),
    ],
)
def test_planning_leaves_the_real_run_as_it_was(make):
    env, twin = (wrappers.StickyActionWrapper(make(), seed=0) for _ in range(2))
    twin.reset()
    models.Planner(env, 4, 2, seed=0).select_action(env.reset().observation)
    assert run(env, 30) == run(twin, 30)


def test_snapshots_that_cannot_be_given_other_draws_are_refused():
    class Saved(PlainCoin):
        def snapshot(self):
            return self.parts["coin"].get_state()

        def restore(self, state):
            self.parts["coin"].set_state(state)

    with pytest.raises(envkit.UnsupportedError, match="Saved cannot reseed"):
        models.Planner(Saved(), 2, 0)
