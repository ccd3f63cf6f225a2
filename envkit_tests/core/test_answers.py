"""A view's `compute_reward` and `action_masks` agree with its steps, or are refused."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import wrappers as w
from envkit_tests.sources import Smooth

KEYS = ("observation", "achieved_goal", "desired_goal")


class Reach(gymnasium.Env):
    observation_space = spaces.Dict({key: spaces.Box(0, 9, (1,), np.float64) for key in KEYS})
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        return dict(zip(KEYS, np.array([[0.0], [1.0], [5.0]]), strict=True)), {}

    def step(self, action):
        self.received = action
        return self.reset()[0], -4.0, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def action_masks(self):
        return np.array([1, 0, 1, 1, 0], bool)


def layer(kind, *args, **kwargs):
    return lambda env: kind(env, *args, **kwargs)


def on_one(layers, name, *args):
    stack = w.wrap_all(envkit.make_environment(Reach()), layers)
    return envkit.to_gymnasium(stack).get_wrapper_attr(name)(*args)


def on_a_batch(layers, name, *args):
    """The first layer is on the members."""
    with envkit.batch.make(Reach, 2, wrappers=layers[:1]) as batch:
        wrapped = functools.reduce(lambda inner, item: inner.wrap(item), layers[1:], batch)
        return wrapped.to_gymnasium().call(name, *args)[1]


views = pytest.mark.parametrize("ask", [on_one, on_a_batch])
LIMIT = layer(w.StepLimitWrapper, 9)


@views
@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([LIMIT, w.SinglePrecisionWrapper], [-4, -1]),
        ([layer(w.ScaleRewardWrapper, 10), layer(w.ClipRewardWrapper, -20, 0)], [-20, -10]),
        ([layer(w.ClipRewardWrapper, -2, 0), layer(w.ScaleRewardWrapper, 10)], [-20, -10]),
        ([layer(w.FilterObservationWrapper, KEYS[1:]), w.DiscretizeActionWrapper], [-4, -1]),
    ],
)
def test_rewards_are_mapped(ask, layers, expected):
    goals = np.array([[1.0], [4.0]]), np.array([[5.0], [5.0]])
    assert ask(layers, "compute_reward", *goals, [{}, {}]).tolist() == expected
    assert ask(layers, "compute_reward", goals[0][0], goals[1][0], {}) == expected[0]


@views
@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([w.FrameStackingWrapper, w.ObservationActionRewardWrapper], [1, 0, 1, 1, 0]),
        ([layer(w.ActionRepeatWrapper, 2), layer(w.StatefulWrapper, Smooth)], [1, 0, 1, 1, 0]),
        ([LIMIT, w.DiscretizeActionWrapper], [1, 1, 0, 0, 0, 0]),
        ([w.DiscretizeActionWrapper, w.OneHotActionWrapper], [1, 1, 0, 0, 0, 0]),
    ],
)
def test_masks_are_mapped(ask, layers, expected):
    assert ask(layers, "action_masks").tolist() == expected


def test_a_mapped_mask_allows_just_the_actions_that_the_source_does():
    view = envkit.to_gymnasium(w.DiscretizeActionWrapper(w.GymWrapper(source := Reach())))
    view.reset()
    for action, allowed in enumerate(view.get_wrapper_attr("action_masks")()):
        view.step(action)
        assert allowed == (source.received.tolist() in ([0, 0], [0, 1]))


@views
@pytest.mark.parametrize(
    ("name", "layers", "culprit"),
    [
        ("compute_reward", [LIMIT, w.NormalizeRewardWrapper], "NormalizeReward"),
        ("compute_reward", [LIMIT, w.NormalizeObservationWrapper], "NormalizeObservation"),
        ("compute_reward", [LIMIT, w.ScaleObservationWrapper], "ScaleObservation"),
        ("compute_reward", [layer(w.ActionRepeatWrapper, 2)], "ActionRepeat"),
        ("action_masks", [LIMIT, layer(w.ActionDelayWrapper, 1)], "ActionDelay"),
    ],
)
def test_what_cannot_be_mapped_is_refused(ask, name, layers, culprit):
    arguments = (np.ones(1), np.ones(1), {}) if name == "compute_reward" else ()
    with pytest.raises(envkit.UnsupportedError, match=f"{name} cannot be mapped through {culprit}"):
        ask(layers, name, *arguments)


def test_a_layer_may_answer_for_itself():
    class Repeat(w.ActionRepeatWrapper):
        def compute_reward(self):
            return -8.0

    assert on_one([Repeat, layer(w.ScaleRewardWrapper, 2)], "compute_reward") == -16
