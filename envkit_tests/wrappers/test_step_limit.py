import pytest

from envkit import wrappers
from envkit.testing import fakes
from envkit_tests.sources import field, paying


@pytest.mark.parametrize(("limit", "length"), [(2, 2), (2.5, 3), (0.5, 1), (None, 4), (9, 4)])
def test_step_limit(limit, length):
    env = wrappers.StepLimitWrapper(paying([1, 2, 3, 4], [0.9, 0.9, 0.9, 0]), limit)
    for _ in range(2):
        *before, last = [env.step(0) for _ in range(length + 1)]
        assert not any(timestep.last() for timestep in before)
        assert (last.last(), last.reward, last.discount) == (True, length, 0.9 * (length < 4))


def test_termination_on_the_limit_wins():
    env = wrappers.StepLimitWrapper(fakes.CountingEnvironment(1, ending="termination"), 1)
    assert field(env, "discount", 2) == [None, 0]
