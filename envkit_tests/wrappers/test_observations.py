import collections

import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit.testing import fakes
from envkit_tests.sources import Sloppy, field, observing, paying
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


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, [[0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 1]]),
        ({"flatten": True}, [[0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 1]]),
        ({"padding": "repeat"}, [[1, 1, 1], [1, 1, 2], [1, 2, 3], [1, 1, 1]]),
    ],
)
def test_frames_do_not_leak_into_the_next_episode(arguments, expected):
    env = wrappers.FrameStackingWrapper(
        observing(BoundedArray((), int, 1, 3), 1, 2, 3), 3, **arguments
    )
    assert field(env, "observation", 4) == expected
    assert env.observation_spec().minimum == ("padding" in arguments)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("flatten", [False, True])
def test_frames_equal_numpys_stack(axis, flatten):
    spec = BoundedArray((2, 3), np.int16, -50, 100 + np.arange(6).reshape(2, 3))
    frames = list(np.arange(36, dtype=np.int16).reshape(6, 2, 3))
    env = wrappers.FrameStackingWrapper(observing((spec,), *zip(frames)), 4, flatten, axis=axis)

    def stack(items):
        shape = ((8, 3) if axis == 0 else (2, 12)) if flatten else None
        return np.stack(items, axis).reshape(shape or np.stack(items, axis).shape)

    padded = [frames[0] * 0] * 3 + frames
    results = [env.step(0).observation[0] for _ in frames]
    assert_same(results, [stack(padded[i : i + 4]) for i in range(6)])
    assert_same(env.observation_spec()[0].maximum, stack([spec.maximum] * 4))


def test_stacks_survive_a_reused_buffer_and_a_caller_that_writes():
    buffer = np.zeros(1)
    env = wrappers.FrameStackingWrapper(
        Sloppy(Array((1,), float), lambda t: np.add(t, [1], buffer)), 2
    )
    first, second = env.reset().observation, env.step(0).observation
    second[:] = -1
    assert (env.step(0).observation.tolist(), first.tolist()) == ([[2, 3]], [[0, 1]])


def test_text_is_stacked_and_huge_stacks_are_refused():
    env = wrappers.FrameStackingWrapper(observing(specs.StringArray(()), "a", "b"), 2)
    assert field(env, "observation", 2) == [["", "a"], ["a", "b"]]
    with pytest.raises(ValueError, match="over 2 GiB"):
        wrappers.FrameStackingWrapper(Sloppy(Array((999, 999), float), float), 1000)


def test_observation_action_reward_starts_from_defaults_however_it_starts():
    source = fakes.CountingEnvironment(1, action_spec=BoundedArray((2,), float, [-np.inf, 1], 5))
    env = wrappers.ObservationActionRewardWrapper(source)
    observations = [env.step([2, 3]).observation for _ in range(3)]
    assert [(o.action.tolist(), o.reward) for o in observations] == [
        ([0, 1], 0),
        ([2, 3], 1),
        ([0, 1], 0),
    ]


def test_the_reward_as_an_observation():
    env = wrappers.RewardObservationWrapper(paying([2, 3], spec=BoundedArray((), float, 2, 3)))
    assert [env.step(0).observation["reward"] for _ in range(4)] == [0, 2, 3, 0]
    assert env.observation_spec()["reward"].minimum == 0
    assert env.step(0).observation["observation"] == 1
    with pytest.raises(ValueError, match="already has the key 'reward'"):
        wrappers.RewardObservationWrapper(env)


def test_info_as_an_observation():
    source = paying([0, 0], infos=[{}, {"lives": 3}, {"live": 2}])
    env = wrappers.InfoObservationWrapper(source, {"lives": DiscreteArray(4)})
    assert [env.step(0).observation["info_lives"] for _ in range(2)] == [0, 3]
    with pytest.raises(ValueError, match="InfoObservationWrapper: .*no key 'lives'.*'live'"):
        env.step(0)
