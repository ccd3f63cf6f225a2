import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array
from envkit_tests.sources import Sloppy, observing
from envkit_tests.trajectories import assert_same
from envkit_tests.wrappers.test_observations import seen


def test_concat_keeps_bounds_and_splits_again():
    env, vector = seen(wrappers.ConcatObservationWrapper)
    spec = env.observation_spec()
    assert (vector.tolist(), spec.name, spec.dtype) == (
        [0.5, 2, 9, 1, 2, 3, 4, 5, 6],
        "state",
        "f4",
    )
    assert spec.minimum.tolist() == [-1, 0, -np.inf, 0, 0, 0, 0, 0, 0]
    assert spec.maximum.tolist() == [1, 2, np.inf, 7, 8, 9, 7, 8, 9]
    assert_same(env.split(vector), env.environment.reset().observation)
    assert env.split(np.tile(vector, (5, 4, 1)))["velocity"].shape == (5, 4, 2, 3)


def test_concat_sorts_its_filter_and_suggests():
    assert seen(wrappers.ConcatObservationWrapper, ["height", "arm/grip"])[1].tolist() == [2, 9]
    with pytest.raises(ValueError, match="ConcatObservationWrapper.*Did you mean 'velocity'"):
        seen(wrappers.ConcatObservationWrapper, name_filter=["velocty"])
    with pytest.raises(ValueError, match="observation/text: cannot join"):
        wrappers.ConcatObservationWrapper(observing({"text": specs.StringArray(())}, {"text": "a"}))


def test_concat_goes_by_the_spec_whatever_arrives():
    spec = {"a": Array((), np.float32), "b": Array((2,), np.float32)}
    values = [{"a": 1, "b": [2, 3]}, {"b": np.array([2.0, 3]), "a": 1.0}, {"a": 1, "b": [2]}]
    env = wrappers.ConcatObservationWrapper(Sloppy(spec, values.__getitem__))
    assert_same([env.step(0).observation for _ in range(2)], [np.float32([1, 2, 3])] * 2)
    with pytest.raises(ValueError, match=r"observation/b: expected shape \(2,\), got \(1,\)"):
        env.step(0)
