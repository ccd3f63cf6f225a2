import numpy as np
import pytest

from envkit import wrappers
from envkit.specs import Array
from envkit.testing import fakes
from envkit_tests.sources import Sloppy, field


def test_episode_statistics():
    env = wrappers.EpisodeStatisticsWrapper(fakes.CountingEnvironment(3), history=2)
    field(env, "reward", 12)
    assert [episode[:2] for episode in env.finished_episodes] == [(6, 3)] * 2
    assert (env.num_episodes, env.get_info()["episode"]["r"]) == (3, 6)
    field(env, "reward", 3)
    assert (env.episode_return, env.episode_length, env.get_info()) == (3, 2, {})


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (np.nan, 0, "observation: expected numbers, got NaN"),
        (np.float32(0), 0, "observation: expected dtype float64"),
        (0.0, np.int64(0), "action: expected dtype int32"),
        (0.0, 2, r"action: expected a value in \[0, 1\]"),
    ],
)
def test_the_validating_wrapper(observation, action, message):
    env = wrappers.ValidatingWrapper(Sloppy(Array((), float), [0.0, observation].__getitem__))
    env.reset()
    with pytest.raises(ValueError, match=f"ValidatingWrapper: {message}"):
        env.step(action)
