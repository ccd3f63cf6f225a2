import itertools

import dm_env
import numpy as np
import pytest

import envkit
from envkit import specs
from envkit import wrappers as w
from envkit.specs.environment import with_default_rewards
from envkit.testing import fakes

WIDE = 2000


def ramp(steps=6, width=1):
    """Observation and reward number t are both t + 1. Actions are within [1, 99]."""
    leaf = specs.BoundedArray((width,), float, 1, 99)
    script = [dm_env.transition(t + 1, np.full(width, t + 1.0)) for t in range(steps + 1)]
    script[0] = dm_env.restart(script[0].observation)
    script[-1] = dm_env.termination(steps + 1, script[-1].observation)
    return fakes.ScriptedEnvironment(script, with_default_rewards(leaf, leaf))


def play(env, steps):
    width = env.action_spec().shape
    return [env.step(np.full(width, t + 10.0)) for t in range(steps)]


def test_delays_by_hand_over_two_episodes():
    source = ramp(4)
    env = w.RewardDelayWrapper(w.ObservationDelayWrapper(w.ActionDelayWrapper(source, 2), 1), 2)
    timesteps = play(env, 8)
    assert np.ravel(source.actions).tolist() == [11, 11, 11, 12, 16, 16]
    assert [t.observation[0] for t in timesteps] == [1, 1, 2, 3, 4, 1, 1, 2]
    assert [t.reward for t in timesteps] == [None, 0, 0, 2, 3 + 4 + 5, None, 0, 0]


@pytest.mark.parametrize("delay", [0, 1, 14, 40])
@pytest.mark.parametrize("reward", [np.float64(0.1), np.float32(0.1), np.int8(100)])
def test_a_reward_delay_keeps_the_return_within_its_spec(reward, delay):
    spec = specs.make_environment_spec(fakes.DiscreteEnvironment())
    spec = spec._replace(rewards=specs.BoundedArray((), reward.dtype, reward, reward))
    env = w.RewardDelayWrapper(fakes.Environment(spec, 30), delay)
    for _ in range(2):
        rewards = [env.step(0).reward for _ in range(31)][1:]
        specs.validate(env.reward_spec(), rewards[-1])
        assert sum(map(float, rewards)) == pytest.approx(30 * float(reward))


def test_each_member_of_a_batch_is_paid_its_own_queue():
    batch = envkit.batch.make(lambda index: fakes.CountingEnvironment(1 + 3 * index), 2)
    batch = batch.wrap(w.RewardDelayWrapper, 2)
    rewards = np.array([batch.step([0, 0]).reward for _ in range(5)])
    assert rewards.T.tolist() == [[0, 1, 0, 1, 0], [0, 0, 0, 1, 2 + 3 + 4]]


def test_a_held_action_lasts_its_steps_and_not_past_the_episode():
    source = ramp(4)
    play(w.ActionHoldWrapper(source, 3), 8)
    assert np.ravel(source.actions).tolist() == [11, 11, 11, 14, 16, 16]


def test_noise_has_its_deviation_and_actions_keep_their_bounds():
    source = ramp(width=WIDE)
    env = w.ObservationNoiseWrapper(w.ActionNoiseWrapper(source, 0.5, seed=0), 2, seed=0)
    assert type(env.observation_spec()) is specs.Array
    assert env.reset().observation.std() == pytest.approx(2, rel=0.05)
    env.step(np.full(WIDE, 50))
    env.step(np.full(WIDE, 99))
    assert source.actions[0].std() == pytest.approx(0.5, rel=0.05)
    assert source.actions[1].max() == 99 > source.actions[1].min()


@pytest.mark.parametrize("wrapper", [w.DroppedObservationWrapper, w.StuckObservationWrapper])
def test_each_element_fails_by_itself_for_whole_outages(wrapper):
    seen = np.array([t.observation for t in play(wrapper(ramp(20, WIDE), 0.1, 3, seed=0), 21)])
    failed = seen != np.arange(1, 22)[:, None]
    if wrapper is w.DroppedObservationWrapper:
        assert not seen[failed].any() and 0.08 < failed[0].mean() < 0.12
    else:
        assert (seen[1:] == seen[:-1])[failed[1:]].all() and 0.08 < failed[1].mean() < 0.12
    for column in failed.T[:200]:
        runs = [(key, len(list(run))) for key, run in itertools.groupby(column)]
        assert all(length % 3 == 0 for key, length in runs[:-1] if key)


def test_failed_actions_stay_valid():
    dropped, stuck = ramp(2), ramp(2)
    play(w.DroppedActionWrapper(dropped, 1.0), 3)
    play(w.StuckActionWrapper(stuck, 1.0), 6)
    assert np.ravel(dropped.actions).tolist() == [1, 1]
    assert np.ravel(stuck.actions).tolist() == [11, 11, 14, 14]


def test_noise_refuses_leaves_that_are_not_continuous():
    with pytest.raises(envkit.SpecError, match="observation/step: is not continuous"):
        w.ObservationNoiseWrapper(fakes.CountingEnvironment(), 1, keys=["step"])


def test_constraints_violations_and_objectives():
    limits = {"low": lambda env, t: t.observation < 3, "any": lambda env, t: True}
    env = w.MultiObjectiveRewardWrapper(w.SafetyConstraintsWrapper(ramp(3), limits))
    timesteps = play(env, 4)
    assert [t.observation["constraints"][0] for t in timesteps] == [True, True, False, False]
    assert [t.reward.tolist() for t in timesteps[1:]] == [[2, 1], [3, 0.5], [4, 0.5]]
    assert (env.violations.tolist(), env.objective_names) == ([2, 0], ("task", "safety"))
    env.reset()
    assert env.violations.tolist() == [0, 0]
    with pytest.raises(envkit.UnsupportedError, match="no constraints of its own"):
        w.SafetyConstraintsWrapper(ramp())


def scheduled(schedule, **options):
    values = []
    env = w.PhysicsParameterWrapper(
        ramp(), lambda _, value: values.append(value), 1, 2, schedule, seed=0, **options
    )
    for _ in range(60):
        env.reset()
    assert min(values) >= 1 and max(values) <= 2
    return np.array(values)


def test_schedules_have_their_shapes():
    assert set(scheduled("constant", start=1.25)) == {1.25}
    assert len(set(scheduled("uniform"))) == 60
    assert len(set(scheduled("uniform", period=3))) == 20
    assert set(np.sign(np.diff(scheduled("random_walk", std=0.01)))) == {-1, 1}
    up, down = scheduled("drift_up"), scheduled("drift_down")
    assert (up[0], up[-1], np.diff(up).min()) == (1, 2, 0)
    assert (down[0], down[-1], np.diff(down).max()) == (2, 1, 0)
    assert {(a, b) for a, b in itertools.pairwise(scheduled("cyclic_up")) if b < a} == {(2, 1)}
    assert {(a, b) for a, b in itertools.pairwise(scheduled("cyclic_down")) if b > a} == {(1, 2)}
    saw = scheduled("saw_wave")
    turns = np.diff(np.sign(np.diff(saw))) != 0
    assert set(saw[1:-1][turns]) == {1, 2}


def test_a_gym_attribute_changes_the_dynamics():
    env = w.PhysicsParameterWrapper(envkit.load("gym:Pendulum-v1", seed=0), "g", 3, 3)
    same = envkit.load("gym:Pendulum-v1", seed=0, g=3.0)
    env.reset(), same.reset()
    np.testing.assert_array_equal(env.step([0]).observation, same.step([0]).observation)
    assert env.get_info()["parameters"] == {"g": 3}
    with pytest.raises(ValueError, match="Did you mean 'max_speed'"):
        w.PhysicsParameterWrapper(same, "maxspeed", 1, 2)
