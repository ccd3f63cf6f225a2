import dm_env
import numpy as np
import pytest

from envkit import SpecError, specs, wrappers
from envkit.testing import fakes


def film(*frames):
    first, *middle, last = (np.array(frame, np.uint8) for frame in frames)
    steps = [dm_env.transition(1, frame) for frame in middle]
    return fakes.ScriptedEnvironment([dm_env.restart(first), *steps, dm_env.termination(1, last)])


def test_an_episode_that_ends_among_skipped_frames_pools_its_last_two():
    env = wrappers.MaxPoolWrapper(film([[50, 0]], [[1, 9]], [[2, 8]]))
    env = wrappers.ActionRepeatWrapper(env, 4)
    seen = [env.step(0).observation.tolist() for _ in range(3)]
    assert seen == [[[50, 0]], [[2, 9]], [[50, 0]]]


def test_a_partial_stack_keeps_one_channel_of_older_frames():
    env = wrappers.PartialFrameStackingWrapper(film([[[1, 2, 3]]], [[[4, 5, 6]]], [[[7, 8, 9]]]), 3)
    seen = [env.step(0).observation for _ in range(4)]
    assert [frame[0, 0].tolist() for frame in seen] == [
        [0, 0, 1, 2, 3],
        [0, 2, 4, 5, 6],
        [2, 5, 7, 8, 9],
        [0, 0, 1, 2, 3],
    ]
    specs.validate(env.observation_spec(), seen[0])
    with pytest.raises(SpecError, match="no channel 3"):
        wrappers.PartialFrameStackingWrapper(env.environment, channel=3)
