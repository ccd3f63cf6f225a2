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


def test_noop_starts_restarts_and_always_ends():
    env = wrappers.NoopStartsWrapper(fakes.CountingEnvironment(3), noop_max=9, seed=0)
    assert {int(env.reset().observation["step"]) for _ in range(30)} == {0, 1, 2}
    assert wrappers.NoopStartsWrapper(fakes.CountingEnvironment(1), noop_max=10**6).reset().first()
    with pytest.raises(ValueError, match="NoopStartsWrapper: action: expected a value in"):
        wrappers.NoopStartsWrapper(fakes.CountingEnvironment(), noop_action=2)
