import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit_tests.sources import acting, observing


def test_cast_to_float16_and_to_integers():
    env = wrappers.CastWrapper(observing(Array((), float), 0.1, 70000), "float16")
    assert env.reset().observation == np.float16(0.1)
    assert env.reward_spec().dtype == np.float64
    with pytest.raises(ValueError, match="70000.0 does not fit in float16"):
        env.step(0)
    env = wrappers.CastWrapper(observing(BoundedArray((), float, -0.5, 300.5), 255, 1.5), np.uint8)
    assert specs.equal(env.observation_spec(), BoundedArray((), np.uint8, 0, 255))
    assert env.reset().observation == 255
    with pytest.raises(ValueError, match="expected whole numbers"):
        env.step(0)
    with pytest.raises(ValueError, match="'float33' is not a real dtype"):
        wrappers.CastWrapper(env, "float33")


def test_a_cast_that_would_allow_invalid_actions_is_refused():
    with pytest.raises(ValueError, match="CastWrapper: action: is an integer.*OneHotActionWrapper"):
        wrappers.CastWrapper(acting(DiscreteArray(3)), "float32", "action")
    env = wrappers.CastWrapper(acting(Array((), np.int8)), "int64", "action")
    assert specs.equal(env.action_spec(), BoundedArray((), np.int64, -128, 127))
