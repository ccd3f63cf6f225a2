import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray
from envkit.testing import fakes
from envkit_tests.sources import Sloppy, field, paying

BOUNDED = BoundedArray((), np.float32, -1, 2)


@pytest.mark.parametrize(
    ("wrapper", "arguments", "rewards", "bounds"),
    [
        (wrappers.ScaleRewardWrapper, [-2], [2, 0, -1, -4, -2], (-4, 2)),
        (wrappers.ClipRewardWrapper, [-0.5, 1], [-0.5, 0, 0.5, 1, 1], (-0.5, 1)),
        (wrappers.SignRewardWrapper, [], [-1, 0, 1, 1, 1], (-1, 1)),
        (wrappers.DelayedRewardWrapper, [1], [-1, 0, 0.5, 2, 1], (-1, 2)),
        (wrappers.DelayedRewardWrapper, [2], [0, -1, 0, 2.5, 1], (-2, 4)),
        (wrappers.DelayedRewardWrapper, [None], [0, 0, 0, 0, 2.5], (-np.inf, np.inf)),
        (wrappers.ThresholdRewardWrapper, [0.5], [0, 0, 1, 0, 0], (0, 1)),
    ],
)
def test_rewards_and_their_bounds_over_two_episodes(wrapper, arguments, rewards, bounds):
    env = wrapper(paying([-1, 0, 0.5, 2, 1], spec=BOUNDED), *arguments)
    assert field(env, "reward", 12) == [None, *rewards] * 2
    assert specs.equal(env.reward_spec(), BoundedArray((), np.float32, *bounds))


def test_a_reset_drops_rewards_that_were_waiting():
    env = wrappers.DelayedRewardWrapper(paying([1, 2, 4]), 2)
    env.reset(), env.step(0), env.reset()
    assert field(env, "reward", 3) == [0, 3, 4]


def test_sparse_reward():
    infos = [{}, {"won": np.False_}, {"won": 1.0}]
    assert field(wrappers.SparseRewardWrapper(paying([5, 5], infos=infos), "won"), "reward", 3) == [
        None,
        0,
        1,
    ]


def test_action_repeat_discounts_stops_at_last_and_restarts():
    source = paying([1, 2, 4], [0.5, 0.5, 0], BoundedArray((), np.int8, 0, 100))
    env = wrappers.ActionRepeatWrapper(source, 2)
    steps = [(t.step_type.name, t.reward, t.discount) for t in (env.step(1) for _ in range(6))]
    assert steps == [("FIRST", None, None), ("MID", 2, 0.25), ("LAST", 4, 0)] * 2
    assert source.actions == [1] * 6
    assert specs.equal(env.reward_spec(), BoundedArray((), float, 0, 200))


def test_action_repeat_sums_nested_rewards():
    spec = {"a": Array((2,), np.float32), "b": Array((), float)}
    env = wrappers.ActionRepeatWrapper(paying([{"a": [1, 2], "b": 3}] * 2, [0.5, 1], spec), 2)
    env.reset()
    reward = specs.validate(spec, env.step(0).reward)
    assert (reward["a"].tolist(), reward["b"]) == ([1.5, 3], 4.5)


@pytest.mark.parametrize(("limit", "length"), [(2, 2), (2.5, 3), (0.5, 1), (None, 4), (9, 4)])
def test_step_limit(limit, length):
    env = wrappers.StepLimitWrapper(paying([1, 2, 3, 4], [0.9, 0.9, 0.9, 0]), limit)
    for _ in range(2):
        *before, last = [env.step(0) for _ in range(length + 1)]
        assert not any(timestep.last() for timestep in before)
        assert (last.last(), last.reward, last.discount) == (True, length, 0.9 * (length < 4))


def test_termination_on_the_limit_wins():
    env = wrappers.StepLimitWrapper(fakes.CountingEnvironment(1, ending="termination"), 1)
    assert field(env, "discount", 2) == [None, 0]


def test_noop_starts_draws_as_acme_does():
    source = fakes.CountingEnvironment(None)
    env = wrappers.NoopStartsWrapper(source, noop_action=1, noop_max=5, seed=7)
    random = np.random.RandomState(7)
    expected = [random.randint(6) for _ in range(9)]
    starts = [env.reset() for _ in range(9)]
    assert [start.observation["step"] for start in starts] == expected
    assert all(start.first() and start.reward is None for start in starts)
    assert source.actions == [1] * sum(expected)


def test_noop_starts_restarts_and_always_ends():
    env = wrappers.NoopStartsWrapper(fakes.CountingEnvironment(3), noop_max=9, seed=0)
    assert {int(env.reset().observation["step"]) for _ in range(30)} == {0, 1, 2}
    assert wrappers.NoopStartsWrapper(fakes.CountingEnvironment(1), noop_max=10**6).reset().first()
    with pytest.raises(ValueError, match="NoopStartsWrapper: action: expected a value in"):
        wrappers.NoopStartsWrapper(fakes.CountingEnvironment(), noop_action=2)


def test_episode_statistics():
    env = wrappers.EpisodeStatisticsWrapper(fakes.CountingEnvironment(3), history=2)
    field(env, "reward", 12)
    assert [episode[:2] for episode in env.finished_episodes] == [(6, 3)] * 2
    assert (env.num_episodes, env.get_info()["episode"]["r"]) == (3, 6)
    field(env, "reward", 3)
    assert (env.episode_return, env.episode_length, env.get_info()) == (3, 2, {})


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (np.nan, 0, "observation: expected numbers, got NaN"),
        (np.float32(0), 0, "observation: expected dtype float64"),
        (0.0, np.int64(0), "action: expected dtype int32"),
        (0.0, 2, r"action: expected a value in \[0, 1\]"),
    ],
)
def test_the_validating_wrapper(observation, action, message):
    env = wrappers.ValidatingWrapper(Sloppy(Array((), float), [0.0, observation].__getitem__))
    env.reset()
    with pytest.raises(ValueError, match=f"ValidatingWrapper: {message}"):
        env.step(action)


@pytest.mark.parametrize(
    ("function", "rewards"), [(lambda r: max(r, 0), [0, 0.5]), (lambda r: min(r, -9), [-9.5, -9])]
)
def test_a_python_int_from_a_function_does_not_make_rewards_integers(function, rewards):
    env = wrappers.MapRewardWrapper(paying([-9.5, 0.5], spec=Array((), np.float32)), function)
    assert (field(env, "reward", 3)[1:], env.reward_spec().dtype) == (rewards, np.float32)
