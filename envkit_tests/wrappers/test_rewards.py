import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray
from envkit_tests.sources import field, paying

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


@pytest.mark.parametrize(
    ("function", "rewards"), [(lambda r: max(r, 0), [0, 0.5]), (lambda r: min(r, -9), [-9.5, -9])]
)
def test_a_python_int_from_a_function_does_not_make_rewards_integers(function, rewards):
    env = wrappers.MapRewardWrapper(paying([-9.5, 0.5], spec=Array((), np.float32)), function)
    assert (field(env, "reward", 3)[1:], env.reward_spec().dtype) == (rewards, np.float32)
