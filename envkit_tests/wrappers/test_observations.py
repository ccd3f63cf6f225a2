import collections

import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit_tests.sources import observing
from envkit_tests.trajectories import assert_same

SPEC = collections.OrderedDict(
    velocity=BoundedArray((2, 3), np.float32, 0, [7, 8, 9]),
    height=Array((), np.float32),
    arm={"grip": DiscreteArray(3, np.uint8), "angle": BoundedArray((1,), np.float32, -1, 1)},
)
VALUE = {"velocity": [[1, 2, 3], [4, 5, 6]], "height": 9, "arm": {"grip": 2, "angle": [0.5]}}


def seen(wrapper, *args, **kwargs):
    env = wrapper(observing(SPEC, VALUE), *args, **kwargs)
    return env, specs.validate(env.observation_spec(), env.reset().observation)


def test_filter_rename_flatten_and_expand():
    kept = seen(wrappers.FilterObservationWrapper, ["arm/grip", "height"])[1]
    assert (kept, type(kept)) == ({"height": 9, "arm": {"grip": 2}}, collections.OrderedDict)
    env, renamed = seen(wrappers.RenameObservationWrapper, {"arm": "z", "height": "arm"})
    assert (renamed["arm"], renamed["z"]["grip"]) == (9, 2)
    assert env.transforms.observations.inverse(renamed)["height"] == 9
    with pytest.raises(ValueError, match="two keys would be named 'arm'"):
        seen(wrappers.RenameObservationWrapper, {"height": "arm"})
    env, flat = seen(wrappers.FlattenObservationWrapper)
    assert flat["velocity"].tolist() == [1, 2, 3, 4, 5, 6]
    assert env.observation_spec()["velocity"].maximum.tolist() == [7, 8, 9] * 2
    expanded = seen(wrappers.ExpandScalarObservationShapesWrapper)[1]
    assert (expanded["height"].tolist(), expanded["velocity"].shape) == ([9], (2, 3))


def test_scale():
    env, scaled = seen(wrappers.ScaleObservationWrapper)
    assert (scaled["height"], scaled["arm"]["grip"], scaled["arm"]["angle"]) == (9, 1, 0.75)
    assert scaled["velocity"][1].tolist() == pytest.approx([4 / 7, 5 / 8, 6 / 9])
    assert_same(
        env.transforms.observations.inverse(scaled)["arm"], env.environment.reset()[3]["arm"]
    )
    with pytest.raises(ValueError, match="observation/height: has no bounds"):
        seen(wrappers.ScaleObservationWrapper, ["height"])


def test_a_function_of_the_observation():
    env, value = seen(wrappers.MapObservationWrapper, lambda o: {"top": o["velocity"].max(axis=1)})
    assert value["top"].tolist() == [3, 6]
    assert specs.equal(env.observation_spec(), {"top": Array((2,), np.float32)})
    given = BoundedArray((), np.int8, 0, 9)
    assert seen(wrappers.MapObservationWrapper, lambda o: o["height"], given)[1].dtype == np.int8
    with pytest.raises(ValueError, match="raised KeyError.*Give the result's spec"):
        seen(wrappers.MapObservationWrapper, lambda o: o["nothing"])
