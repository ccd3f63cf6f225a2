"""Wrappers that treat some parts of an observation, and keep the rest."""

import numpy as np
import pytest
from dm_env.specs import Array, BoundedArray

import envkit
from envkit import wrappers
from envkit_tests.sources import field, observing

SPEC = {
    "camera": BoundedArray((2, 2, 1), np.uint8, 0, 255),
    "arm": {"angle": Array((), float), "speed": Array((2,), float)},
    "clock": Array((), np.int64),
}


def value(time):
    arm = {"angle": time + 0.5, "speed": np.array([time, -time], float)}
    return {"camera": np.full((2, 2, 1), time, np.uint8), "arm": arm, "clock": np.int64(time)}


def robot():
    return observing(SPEC, *map(value, (1, 2, 3)))


def test_pixels_are_stacked_vectors_joined_and_the_rest_kept():
    env = wrappers.FrameStackingWrapper(robot(), 3, True, keys=["camera"])
    env = wrappers.ConcatObservationWrapper(env, ["arm"], into="state")
    seen = field(env, "observation", 2)[-1]
    assert seen["camera"].tolist() == [[[0, 1, 2]] * 2] * 2
    assert (seen["state"].tolist(), seen["clock"]) == ([2.5, 2, -2], 2)
    assert set(seen) == {"camera", "state", "clock"}
    envkit.specs.validate(env.observation_spec(), seen)


@pytest.mark.parametrize(
    ("wrapper", "arguments", "expected"),
    [
        (wrappers.FrameStackingWrapper, [2], np.array([1.5, 2.5])),
        (wrappers.ObservationDelayWrapper, [1], np.array(1.5)),
        (wrappers.FlattenObservationWrapper, [], np.array([2.5])),
        (wrappers.ExpandScalarObservationShapesWrapper, [], np.array([2.5])),
        (wrappers.CastWrapper, [np.float16], np.array(2.5, np.float16)),
        (wrappers.MapObservationWrapper, [np.negative], np.array(-2.5)),
    ],
)
def test_only_the_leaves_under_keys_change(wrapper, arguments, expected):
    env = wrapper(robot(), *arguments, keys=["arm/angle"])
    seen, others = field(env, "observation", 2)[-1], value(2)
    envkit.specs.validate(env.observation_spec(), seen)
    np.testing.assert_array_equal(seen["arm"].pop("angle"), expected, strict=True)
    del others["arm"]["angle"]
    np.testing.assert_equal(seen, others)


def test_a_vector_may_not_take_the_place_of_a_leaf_that_stays():
    with pytest.raises(envkit.SpecError, match="'clock'"):
        wrappers.ConcatObservationWrapper(robot(), ["arm"], into="clock")


def test_a_batched_function_is_called_once_for_all_members():
    shapes = []

    def doubled(observation):
        shapes.append(observation.shape)
        return 2 * observation

    plain, inner = (envkit.batch.make("gym:Pendulum-v1", 5, seed=0) for _ in range(2))
    spec = Array((3,), np.float32)
    batch = inner.wrap(wrappers.MapObservationWrapper, doubled, spec, batched=True)
    np.testing.assert_array_equal(batch.reset().observation, 2 * plain.reset().observation)
    assert shapes == [(5, 3)]


MASKED = {"board": Array((3,), np.float32), "legal_actions": Array((3,), np.float32)}


def game():
    masks = np.eye(3, dtype=np.float32)
    return observing(MASKED, *({"board": mask, "legal_actions": mask} for mask in masks))


@pytest.mark.parametrize(
    "layer",
    [
        wrappers.NormalizeObservationWrapper,
        lambda env, **keys: wrappers.ObservationNoiseWrapper(env, 1, seed=0, **keys),
        lambda env, **keys: wrappers.DroppedObservationWrapper(env, 1, seed=0, **keys),
        lambda env, **keys: wrappers.StuckObservationWrapper(env, 1, seed=0, **keys),
        lambda env, **keys: wrappers.ObservationDelayWrapper(env, 1, **keys),
    ],
)
def test_a_mask_of_legal_actions_is_left_alone_unless_keys_names_it(layer):
    def changed(env):
        seen = field(env, "observation", 3)
        return {key for key in MASKED if not np.array_equal([x[key] for x in seen], np.eye(3))}

    assert changed(layer(game())) == {"board"}
    assert changed(layer(game(), keys=["legal_actions"])) == {"legal_actions"}


@pytest.mark.parametrize("function", [np.flipud, lambda x: x / np.linalg.norm(x)])
def test_a_batched_function_that_mixes_rows_is_refused(function):
    with pytest.raises(envkit.SpecError, match="mixes the rows"):
        wrappers.MapObservationWrapper(envkit.load("gym:Pendulum-v1"), function, batched=True)
