import copy
import pickle
import threading

import dm_env
import numpy as np
import pytest

import envkit
from envkit import specs
from envkit.testing import fakes
from envkit_tests.trajectories import assert_same, rollout

SPEC = specs.Array((2,), np.float32), specs.DiscreteArray(3)


def reset(rng):
    state = np.array([0, rng.random()])
    return state, dm_env.restart(state)


def step(state, action, rng):
    state += action, rng.random()  # In place, and in float64.
    end = dm_env.termination if state[0] >= 4 else dm_env.transition
    return state, end(action, state), {"state": state}


def make(seed=None):
    return envkit.from_functions(reset, step, SPEC, seed)


def test_values_by_hand():
    env, draws = make(3), np.random.default_rng(3).random(4)
    seen = [env.step(2) for _ in range(4)]
    assert [(t.step_type, t.reward, t.discount) for t in seen[:3]] == [
        (0, None, None),
        (1, 2, 1),
        (2, 2, 0),
    ]
    expected = np.float32(
        [[0, draws[0]], [2, draws[:2].sum()], [4, draws[:3].sum()], [0, draws[3]]]
    )
    assert_same(np.array([t.observation for t in seen]), expected)
    assert env.get_info() == {}
    env.step(1)
    info = env.get_info()
    env.step(1)
    assert (info["state"][0], env.state[0]) == (1, 2)


def test_seeds_snapshots_and_copies():
    assert envkit.check(make, steps=60).ok
    env, other = make(0), make(1)
    first = rollout(env, 10)
    env.reseed(0), env.reset()
    assert_same(env.reset().observation, np.float32([0, np.random.default_rng(0).random(2)[1]]))
    assert rollout(make(), 1)[0].observation[1] != first[0].observation[1]
    snapshot, twin = pickle.dumps(env.snapshot()), copy.deepcopy(env)
    expected = rollout(env, 10)
    assert_same(rollout(twin, 10), expected)
    snapshot = pickle.loads(snapshot)
    for _ in range(2):
        other.restore(snapshot)
        assert_same(rollout(other, 10), expected)


def test_members_of_a_batch_get_their_seeds():
    seen = envkit.batch.make(lambda: make(), 2, seed=5).reset().observation
    assert_same(seen[1], make(envkit.batch.member_seed(5, 1)).reset().observation)


def test_a_whole_spec():
    spec = envkit.make_environment_spec(fakes.DiscreteEnvironment())._replace(observations=SPEC[0])
    env = envkit.from_functions(reset, step, spec)
    assert rollout(env, 2)[1].reward.dtype == np.float32


def test_mistakes():
    with pytest.raises(TypeError, match=r"step must take \(state, action, rng\)"):
        envkit.from_functions(reset, lambda state, action: 0, SPEC)
    with pytest.raises(envkit.SpecError, match="from_functions: action"):
        envkit.from_functions(reset, step, (SPEC[0], 3))
    with pytest.raises(TypeError, match=r"reset must return .* got \(int, int\).*dm_env.restart"):
        envkit.from_functions(lambda rng: (0, 0), step, SPEC).reset()
    with pytest.raises(envkit.SpecError, match=r"observation: expected shape \(2,\)"):
        envkit.from_functions(lambda rng: (0, dm_env.restart(0)), step, SPEC).reset()
    env = envkit.from_functions(lambda rng: (threading.Lock(), dm_env.restart([0, 0])), step, SPEC)
    with pytest.raises(envkit.UnsupportedError, match="state cannot be copied"):
        env.reset(), env.snapshot()


@pytest.mark.parametrize("step_type", [True, np.False_, dm_env.StepType.FIRST, 3])
def test_a_step_is_mid_or_last(step_type):
    env = envkit.from_functions(reset, lambda s, *_: (s, dm_env.TimeStep(step_type, 0, 1, s)), SPEC)
    with pytest.raises(envkit.SpecError, match="step must give StepType.MID or StepType.LAST"):
        env.reset(), env.step(0)


def test_another_simulators_snapshot_is_refused():
    def by_one(state, *_):
        return state + 1, dm_env.transition(0, state)

    def by_five(state, *_):
        return state + 5, dm_env.transition(0, state)

    one, five = (envkit.from_functions(reset, step, SPEC) for step in (by_one, by_five))
    with pytest.raises(ValueError, match="snapshot of by_one into by_five"):
        five.restore(one.snapshot())
