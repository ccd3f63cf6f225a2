import numpy as np

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray
from envkit_tests.sources import paying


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
