"""Input past a stated limit is refused before anything large is allocated."""

import tracemalloc

import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit.testing import fakes


@pytest.mark.extras
def test_the_deepest_stack_works_and_one_more_is_refused():
    env = wrappers.wrap_all(fakes.CountingEnvironment(1), [wrappers.StepLimitWrapper] * 300)
    assert [env.step(0).step_type for _ in range(3)] == [0, 2, 0]
    env.restore(env.snapshot())
    with pytest.raises(ValueError, match="at most 300 layers"):
        envkit.from_config(
            {"environment": "gym:CartPole-v1", "wrappers": ["single_precision"] * 2000}
        )


def screens(side, count=1):
    screen = specs.BoundedArray((side, side, 3), np.uint8, 0, 255)
    spec = specs.make_environment_spec(fakes.DiscreteEnvironment())
    return fakes.Environment(spec._replace(observations=dict.fromkeys("abcd"[:count], screen)))


@pytest.mark.parametrize(
    "build",
    [
        lambda: wrappers.FrameStackingWrapper(screens(500, 4), 1000),
        lambda: wrappers.MaxPoolWrapper(screens(1000), 1000),
        lambda: wrappers.PartialFrameStackingWrapper(screens(1500), 1000),
        lambda: wrappers.ObservationDelayWrapper(screens(100), 100_000),
        lambda: wrappers.FrameStacker(100_000).step(np.zeros(10_000)),
        lambda: envkit.batch.make(lambda: screens(32), 100).wrap(
            wrappers.FrameStackingWrapper, 8000
        ),
    ],
)
def test_a_history_is_at_most_2_gib(build):
    tracemalloc.start()
    try:
        with pytest.raises(envkit.SpecError, match="2 GiB"):
            build()
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()
