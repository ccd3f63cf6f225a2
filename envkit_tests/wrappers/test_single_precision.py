import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit.testing import fakes
from envkit_tests.sources import Sloppy, acting, observing, sent

Single = wrappers.SinglePrecisionWrapper


def test_acme_users_dtype_tests():
    continuous = fakes.ContinuousEnvironment(
        action_dim=0, dtype=np.float64, reward_dtype=np.float64
    )
    discrete = fakes.DiscreteEnvironment(
        action_dtype=np.int64, obs_dtype=np.int64, reward_dtype=np.float64
    )
    for source, action, dtype in ((continuous, 0.0, np.float32), (discrete, 0, np.int32)):
        env = Single(source)
        assert [leaf.dtype for leaf in specs.make_environment_spec(env)] == [
            dtype,
            dtype,
            "f4",
            "f4",
        ]
        assert env.reset().reward is None
        assert [value.dtype for value in env.step(action)[1:]] == ["f4", "f4", dtype]


def test_names_kinds_and_other_dtypes_survive():
    spec = {
        "n": DiscreteArray(5, np.int64, "n"),
        "wide": BoundedArray((), np.int64, -(2**40), 7),
        "pixels": Array((2,), np.uint8),
        "text": specs.StringArray(()),
    }
    new = Single(acting(spec)).action_spec()
    expected = {
        **spec,
        "n": DiscreteArray(5, np.int32, "n"),
        "wide": BoundedArray((), "i4", -(2**31), 7),
    }
    assert specs.diff(new, expected, names=True) == []


def test_an_action_on_a_rounded_bound_arrives_within_the_inner_one():
    spec = BoundedArray((3,), np.float64, -0.1, 0.1)
    action = sent(Single, spec, np.float32([0.1, -0.1, 0.0625]))
    assert (action.dtype, action.tolist()) == (np.float64, [0.1, -0.1, 0.0625])


def test_only_rounding_is_clamped():
    source = Sloppy(Array((), float), float, action_spec=BoundedArray((2,), float, -0.1, 0.1))
    env = Single(source)
    env.reset(), env.step([0.5, np.nan])
    np.testing.assert_equal(source.actions[0], [0.5, np.nan])


@pytest.mark.parametrize("value", [2**40, -(2**31) - 1])
def test_an_integer_that_does_not_fit_is_an_error_that_names_the_leaf(value):
    env = Single(observing({"count": Array((), np.int64)}, {"count": value}))
    message = f"SinglePrecisionWrapper: observation/count: {value} does not fit in int32"
    with pytest.raises(ValueError, match=message):
        env.reset()
