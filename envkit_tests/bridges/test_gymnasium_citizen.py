"""What trainers ask of a Gymnasium view beyond its steps: the spec, the frame rate, attributes."""

import copy
import json
import pickle
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import check_env

import envkit
from envkit import recording, to_gymnasium
from envkit import wrappers as w
from envkit.testing import fakes


def pendulum():
    return envkit.load("gym:Pendulum-v1", seed=0)


def endless():
    return fakes.DiscreteEnvironment(episode_length=999)


def extra(*values):
    return pytest.param(*values, marks=pytest.mark.extras)


def length(view):
    view.reset()
    steps = 1
    while not any(view.step(view.action_space.sample())[2:4]):
        steps += 1
    return steps


@pytest.mark.parametrize(
    ("build", "limit", "rate"),
    [
        (pendulum, 200, 30),
        (lambda: w.ActionRepeatWrapper(pendulum(), 3), 67, 10),
        (lambda: w.StepLimitWrapper(w.ActionRepeatWrapper(pendulum(), 4), 20.5), 21, 7.5),
        (lambda: w.StepLimitWrapper(pendulum(), 999), 200, 30),
        (lambda: envkit.Pipeline.of(w.StepLimitWrapper(endless(), 6)).wrap(endless()), 6, 30),
        (lambda: envkit.batch.make("gym:Acrobot-v1", 1).wrap(w.StepLimitWrapper, 7), 7, 15),
        extra(lambda: envkit.load("control:cartpole:swingup", time_limit=0.255), 26, 100),
        extra(
            lambda: w.ActionRepeatWrapper(envkit.load("control:walker:walk", time_limit=1), 2),
            20,
            20,
        ),
        extra(
            lambda: envkit.load("atari:pong", frameskip=4, max_num_frames_per_episode=50), 13, 15
        ),
        extra(lambda: w.AtariWrapper(envkit.load("atari:pong"), max_episode_len=30), 8, 15),
    ],
)
def test_the_limit_and_the_frame_rate_are_those_of_the_whole_stack(build, limit, rate):
    view = to_gymnasium(build())
    assert (view.spec.max_episode_steps, view.metadata["render_fps"]) == (limit, rate)
    assert length(view) == limit


def test_a_spec_tells_only_what_is_known():
    assert to_gymnasium(endless()).spec is None
    cartpole = envkit.load("gym:CartPole-v1")
    spec = to_gymnasium(w.SinglePrecisionWrapper(cartpole)).spec
    assert (spec.id, spec.reward_threshold) == ("CartPole-v1", 475)
    changed = to_gymnasium(w.DelayedRewardWrapper(cartpole, 2)).spec
    assert (changed.id, changed.reward_threshold) == ("envkit/CartPole-v1", None)
    assert json.loads(spec.to_json())["entry_point"] is None
    assert pickle.loads(pickle.dumps(spec)).max_episode_steps == 500


@pytest.mark.parametrize("task", ["CartPole-v1", extra("LunarLander-v3")])
def test_a_spec_makes_another_of_the_same_stack(task, tmp_path):
    recorder = recording.EpisodeRecorder(envkit.load(f"gym:{task}", seed=0), tmp_path)
    view = to_gymnasium(w.StepLimitWrapper(w.FrameStackingWrapper(recorder, 2), 3))
    first, _ = view.reset(seed=1)
    other = gymnasium.make(gymnasium.wrappers.RecordEpisodeStatistics(view).spec)
    assert np.array_equal(other.reset(seed=1)[0], first) and length(other) == 3
    other.close()
    assert [view.step(0)[3] for _ in range(3)] == [False, False, True]
    view.reset()
    assert len(list(recording.load_episodes(tmp_path))) == 1
    assert not np.array_equal(view.spec.make().reset()[0], view.spec.make().reset()[0])
    check_env(view, skip_render_check=True)


def test_the_spec_of_a_copy_is_the_copys():
    view = to_gymnasium(w.StepLimitWrapper(w.ScaleRewardWrapper(endless(), 1), 3))
    assert view.spec.max_episode_steps == 3
    twin = copy.deepcopy(view)
    view.environment.label = "first"
    assert [x.spec.make().has_wrapper_attr("label") for x in (view, twin)] == [True, False]


class Locked(CartPoleEnv):
    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        self.lock = threading.Lock()


def test_the_checker_passes_on_sources_that_cannot_be_copied():
    made = gymnasium.make(gymnasium.envs.registration.EnvSpec("Locked-v0", Locked, None, False, 9))
    by_hand = gymnasium.wrappers.TimeLimit(Locked(), 9)
    for source, limit in ((made, 5), (by_hand, None)):
        view = to_gymnasium(w.StepLimitWrapper(w.GymWrapper(source), 5))
        check_env(view, skip_render_check=True)
        assert getattr(view.spec, "max_episode_steps", None) == limit


def test_attributes_are_found_and_set_where_they_live():
    stack = w.EpisodeStatisticsWrapper(pendulum())
    view = gymnasium.wrappers.ClipAction(to_gymnasium(stack))
    assert view.get_wrapper_attr("g") == 10 and view.get_wrapper_attr("num_episodes") == 0
    assert view.has_wrapper_attr("g") and not view.has_wrapper_attr("h")
    with pytest.raises(AttributeError, match="'h'"):
        view.get_wrapper_attr("h")
    view.env.set_wrapper_attr("g", 2.0)
    assert stack.unwrapped.g == 2
    assert not view.env.set_wrapper_attr("h", 1, force=False)
    assert view.env.set_wrapper_attr("h", 1) and view.env.h == 1


def test_a_spec_never_reports_a_longer_limit_than_the_stack_keeps():
    view = to_gymnasium(w.StepLimitWrapper(pendulum(), 5))
    for asked, kept in ((3, 3), (9, 5)):
        other = gymnasium.make(view.spec, max_episode_steps=asked)
        assert other.spec.max_episode_steps == length(other) == kept
    assert gymnasium.wrappers.TimeLimit(view, 9).spec.max_episode_steps == 5
    assert length(view.spec.make(max_episode_steps=3)) == 3
    with pytest.raises(envkit.UnsupportedError, match="after 5 steps.*cannot be 9"):
        view.spec.make(max_episode_steps=9)
