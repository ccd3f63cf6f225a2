import functools
import math

import numpy as np
import pytest

import envkit
from envkit import batch, specs, wrappers
from envkit.testing import fakes
from envkit_tests.batch.members import Walk, assert_identical, play


def layer(wrapper, *args, **kwargs):
    return lambda env: wrapper(env, *args, **kwargs)


POSITION = layer(wrappers.FilterObservationWrapper, ["position"])
STACKS = {
    "agent-ready": [
        POSITION,
        wrappers.ConcatObservationWrapper,
        layer(wrappers.CanonicalSpecWrapper, clip=True),
        wrappers.SinglePrecisionWrapper,
    ],
    "one-hot": [wrappers.OneHotActionWrapper],
    "discretised": [layer(wrappers.DiscretizeActionWrapper, 3)],
    "reward that lifts 0": [layer(wrappers.ClipRewardWrapper, 1.2, 1.5)],
    "reward undefined at 0": [layer(wrappers.MapRewardWrapper, math.log)],
    "stack": [layer(wrappers.FrameStackingWrapper, 3)],
    "flat stack": [layer(wrappers.FrameStackingWrapper, 3, True, padding="repeat", axis=0)],
    "limit": [layer(wrappers.StepLimitWrapper, 2.5)],
    "no limit": [wrappers.StepLimitWrapper],
    "limit under stack": [layer(wrappers.StepLimitWrapper, 3), wrappers.FrameStackingWrapper],
    "limit over all": [
        wrappers.OneHotActionWrapper,
        layer(wrappers.StepLimitWrapper, 5),
        wrappers.FrameStackingWrapper,
        layer(wrappers.ScaleRewardWrapper, -2),
        layer(wrappers.StepLimitWrapper, 3),
        wrappers.SinglePrecisionWrapper,
    ],
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_wrapping_the_batch_equals_wrapping_each_member(stack):
    each = batch.make(Walk, 4, seed=1, wrappers=stack)
    whole = batch.make(Walk, 4, seed=1).wrap(wrappers.wrap_all, stack)
    assert specs.equal(whole.batched_spec(), each.batched_spec(), names=True)
    assert_identical(whole.reset([2]), each.reset([2]))
    assert_identical(play(whole), play(each))
    assert whole.get("resets") == each.get("resets")


def test_values_by_hand():
    env = batch.make(lambda index: fakes.CountingEnvironment(2 + 5 * index), 2)
    env = env.wrap(wrappers.StepLimitWrapper, 3).wrap(wrappers.FrameStackingWrapper, num_frames=3)
    assert repr(env) == "FrameStackingWrapper(StepLimitWrapper(<Batch of 2, inline>))"
    steps = [env.step([0, 0]) for _ in range(5)][2:]
    assert [t.step_type.tolist() for t in steps] == [[2, 1], [0, 2], [1, 0]]
    assert [t.observation["step"].tolist() for t in steps] == [
        [[0, 1, 2], [0, 1, 2]],
        [[0, 0, 0], [1, 2, 3]],
        [[0, 0, 1], [0, 0, 0]],
    ]


def test_a_transform_is_called_once_for_all_rows():
    leads = []

    class Spy(envkit.transforms.Identity):
        def apply(self, value, lead):
            leads.append(lead)
            return value

    env = batch.make(Walk, 5).wrap(wrappers.TransformWrapper, observation=Spy)
    env.step(None)
    assert leads == [(5,)]


def test_a_member_cut_by_the_limit_ignores_an_invalid_action():
    env = batch.make(fakes.CountingEnvironment, 2).wrap(wrappers.OneHotActionWrapper)
    env = env.wrap(wrappers.StepLimitWrapper, 1)
    env.reset(), env.step(np.eye(2)), env.reset([1])
    with pytest.raises(envkit.SpecError, match="OneHotActionWrapper: action"):
        env.step([[1, 0], [1, 1]])
    assert env.step([[np.nan, 5], [0, 1]]).step_type.tolist() == [0, 2]


class Informative(wrappers.SignRewardWrapper):
    def get_info(self):
        return {"signed": True}


class Doubling(wrappers.StepLimitWrapper):
    def _on_step(self, timestep):
        return timestep._replace(reward=2 * timestep.reward)


@pytest.mark.parametrize(
    "wrapper",
    [
        wrappers.NoopStartsWrapper,
        Doubling,
        Informative,
    ],
)
def test_other_wrappers_are_refused_by_name(wrapper):
    env = batch.make(fakes.CountingEnvironment, 2)
    for form in (wrapper, functools.partial(wrapper)):
        with pytest.raises(envkit.UnsupportedError, match=f"{wrapper.__name__} .* on the members"):
            env.wrap(form)


def test_a_function_must_wrap_what_it_is_given():
    with pytest.raises(TypeError, match="must return wrappers"):
        batch.make(Walk, 2).wrap(lambda env: Walk())
