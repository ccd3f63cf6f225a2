import numpy as np
import pytest

from envkit import wrappers
from envkit.testing import fakes


def test_noop_starts_draws_as_acme_does():
    source = fakes.CountingEnvironment(None)
    env = wrappers.NoopStartsWrapper(source, noop_action=1, noop_max=5, seed=7)
    random = np.random.RandomState(7)
    expected = [random.randint(6) for _ in range(9)]
    starts = [env.reset() for _ in range(9)]
    assert [start.observation["step"] for start in starts] == expected
    assert all(start.first() and start.reward is None for start in starts)
    assert source.actions == [1] * sum(expected)


def test_noop_starts_takes_the_rest_in_the_next_episode_as_acme_does():
    env = wrappers.NoopStartsWrapper(fakes.CountingEnvironment(3), noop_max=9, seed=0)
    random = np.random.RandomState(0)
    assert all(env.reset().observation["step"] == random.randint(10) % 3 for _ in range(30))
    assert env.np_random.rand() == random.rand()
    with pytest.raises(ValueError, match="NoopStartsWrapper: action: expected a value in"):
        wrappers.NoopStartsWrapper(fakes.CountingEnvironment(), noop_action=2)
