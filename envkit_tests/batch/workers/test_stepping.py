"""Members' agent-ready wrappers run as one chain, which changes nothing."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit_tests.trajectories import assert_same


def way(batch):
    stepper = batch._group.stepper()
    return "bare" if stepper._bare_loop else "lifted" if stepper._states else "whole"


def both(name, agent_ready=True, backend="inline", **arguments):
    def factory(seed):
        load = envkit.make_environment if agent_ready else envkit.load
        return envkit.wrappers.EnvironmentWrapper(load(name, seed=seed, **arguments))

    short = envkit.batch.make(name, 3, backend, 5, agent_ready=agent_ready, **arguments)
    return short, envkit.batch.make(factory, 3, seed=5)


def race(short, whole, steps):
    rng = np.random.default_rng(0)
    for step in range(steps):
        actions, restart = whole.sample_actions(rng), [1] * (step % 7 == 6)
        assert_same(short.step(actions, restart), whole.step(actions, restart))
        assert_same(short.get_info(), whole.get_info())


@pytest.mark.parametrize(
    ("name", "agent_ready", "arguments", "expected"),
    [
        ("gym:CartPole-v1", True, {}, "bare"),
        ("gym:Pendulum-v1", True, {"max_episode_steps": 4}, "bare"),
        ("gym:FrozenLake-v1", False, {}, "bare"),
        ("gym:FrozenLake-v1", True, {}, "bare"),
        pytest.param("gym:Hopper-v5", True, {}, "bare", marks=pytest.mark.extras),
        ("gym:Blackjack-v1", True, {}, "lifted"),
        pytest.param(
            "control:walker:walk",
            True,
            {"time_limit": 0.1},
            "lifted",
            marks=pytest.mark.extras,
        ),
    ],
)
def test_the_short_cut_equals_whole_members(name, agent_ready, arguments, expected):
    short, whole = both(name, agent_ready, **arguments)
    assert (way(short), way(whole)) == (expected, "whole")
    race(short, whole, 30)
    snapshot, action = short.snapshot(), envkit.specs.default_value(short.action_spec())
    whole_snapshot = whole.snapshot()
    for _ in range(12):  # Through the members' own layers, past the ends of episodes.
        assert_same(short.call("step", action), whole.call("step", action))
    race(short, whole, 5)
    whole.restore(whole_snapshot), short.restore(snapshot)
    race(short, whole, 10)


@pytest.mark.slow
def test_workers_write_the_same_into_shared_memory():
    short, whole = both("gym:CartPole-v1", backend="process")
    with short:
        race(short, whole, 30)


class Loose(gymnasium.Env):
    """All of these write to one buffer, of the wrong dtype."""

    buffer = np.zeros(1)

    def __init__(self, limit):
        self.observation_space = spaces.Box(0, 2**40, (1,), np.int64)
        self.action_space = spaces.Box(0, limit, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        return [0], {}

    def step(self, action):
        self.buffer[:] = np.round(action)
        shape = (2,) if self.buffer[0] == 75 else (1,)
        return np.resize(self.buffer, shape), np.float32([2]), False, False, {}


def test_loose_values_are_read_and_errors_name_the_member():
    envkit.register_suite("loose", lambda task, seed: Loose(float(task)))
    batch = envkit.batch.make("loose:100", 3, agent_ready=True)
    batch.reset()
    timestep = batch.step([[-1], [0], [1]])
    assert (timestep.observation.tolist(), timestep.reward.tolist()) == (
        [[0], [50], [100]],
        [2] * 3,
    )
    with pytest.raises(
        envkit.batch.MemberError, match="Member 1 .*GymWrapper: observation: expected shape"
    ):
        batch.step([[0], [0.5], [0]])
    batch = envkit.batch.make("loose:4e9", 3, agent_ready=True)
    batch.reset()
    with pytest.raises(
        envkit.batch.MemberError, match="Member 2 .*SinglePrecisionWrapper: observation: .* int32"
    ):
        batch.step([[-1], [-1], [1]])


def test_members_whose_sources_have_other_bounds_keep_their_own():
    limits = iter((10, 20))
    envkit.register_suite("loose", lambda task, seed: Loose(next(limits)))
    batch = envkit.batch.make("loose:any", 2, agent_ready=True)
    batch.reset()
    assert batch.step([[1], [1]]).observation.tolist() == [[10], [20]]
