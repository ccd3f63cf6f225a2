import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray
from envkit_tests.sources import Sloppy, field, observing
from envkit_tests.trajectories import assert_same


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
    with pytest.raises(ValueError, match="over the limit of 2 GiB"):
        wrappers.FrameStackingWrapper(Sloppy(Array((999, 999), float), float), 1000)
