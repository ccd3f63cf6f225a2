"""What an error or Ctrl-C in a step does to a stack, a batch and a recording."""

import functools
import gc
import signal
import sys

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import recording, specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.contract.test_careless_use import Failing, interrupting, refusal
from envkit_tests.sources import Sloppy, acting

LEFT, RIGHT, BOTH = [1, 0], [0, 1], [1, 1]


def one_hot(source=None):
    return wrappers.OneHotActionWrapper(source or fakes.CountingEnvironment())


class Queue(transforms.Stateful):
    def init(self, batch_shape):
        return np.full((*batch_shape, 2), LEFT, np.float32)

    def act(self, state, action):
        return action, state


class Tally(transforms.Stateful):
    def init(self, batch_shape):
        return np.zeros(batch_shape)

    def act(self, state, action):
        state += 1
        return state, action

    def observe(self, state, timestep):
        return state, timestep._replace(reward=state)


@pytest.mark.parametrize(
    "queue",
    [
        lambda env: wrappers.ActionDelayWrapper(env, 1),
        lambda env: wrappers.StatefulWrapper(env, Queue),
    ],
)
def test_a_refused_action_that_was_queued_ends_the_episode(queue):
    env = wrappers.FrameStackingWrapper(queue(one_hot()), 2)
    env.reset(), env.step(LEFT), env.step(BOTH)
    with pytest.raises(envkit.SpecError, match="one-hot"):
        env.step(RIGHT)
    assert env.step(None).first()


@pytest.mark.parametrize("fused", [False, True])
def test_a_users_transform_forgets_a_refused_action(fused):
    env = wrappers.StatefulWrapper(one_hot(), Tally)
    env = envkit.Pipeline.of(env).wrap(fakes.CountingEnvironment()) if fused else env
    env.reset(), env.step(LEFT)
    with pytest.raises(envkit.SpecError):
        env.step(BOTH)
    assert env.step(LEFT).reward == 2


def test_a_sources_error_on_a_queued_action_drops_that_action():
    env = wrappers.ActionDelayWrapper(source := Failing(acting(specs.DiscreteArray(9))), 1)
    env.reset(), env.step(1), env.step(2)
    source.error = ValueError()
    with pytest.raises(ValueError):
        env.step(3)
    assert env.step(4).mid()
    assert source.actions == [1, 1, 3]


class Checks(wrappers.EnvironmentWrapper):
    """Written as for Acme: it refuses 0 beforehand, and fails on 1 afterwards."""

    def step(self, action):
        if action == 0:
            raise ValueError("before")
        timestep = self.environment.step(action)
        if action == 1:
            raise ValueError("after")
        return timestep


@pytest.mark.parametrize("outer", [wrappers.FrameStackingWrapper, wrappers.SinglePrecisionWrapper])
@pytest.mark.parametrize(("action", "goes_on"), [(0, True), (1, False)])
def test_an_error_ends_the_episode_once_the_source_has_answered(outer, action, goes_on):
    env = outer(Checks(wrappers.DmEnvWrapper(acting(specs.DiscreteArray(3)))))
    env.reset()
    with pytest.raises(ValueError):
        env.step(action)
    assert env.step(2).mid() == goes_on


def test_an_error_in_a_later_repeat_ends_the_episode():
    def observe(step):
        return 1 / (2 - step)

    env = wrappers.ActionRepeatWrapper(Sloppy(specs.Array((), float), observe), 3)
    env.reset()
    with pytest.raises(ZeroDivisionError):
        env.step(0)
    assert env.step(0).first()


def test_gymnasium_views_ask_for_a_reset():
    view = envkit.to_gymnasium(
        wrappers.StepLimitWrapper(source := Failing(fakes.DiscreteEnvironment()))
    )
    vector = envkit.batch.make(lambda: source, 1).to_gymnasium()
    for env, action in ((view, 0), (vector, [0])):
        env.reset()
        source.error = KeyboardInterrupt()
        with pytest.raises(KeyboardInterrupt):
            env.step(action)
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(action)


def batch_of(*layers):
    batch = envkit.batch.make(fakes.CountingEnvironment, 2, seed=0).wrap(
        wrappers.OneHotActionWrapper
    )
    return functools.reduce(lambda inner, layer: inner.wrap(*layer), layers, batch)


def test_a_batch_forgets_a_refused_action_and_ends_a_member_that_queued_one():
    batch = batch_of((Tally,))
    batch.reset()
    with pytest.raises(envkit.SpecError):
        batch.step([LEFT, BOTH])
    assert batch.step([LEFT, LEFT]).reward.tolist() == [1, 1]

    batch = batch_of((wrappers.ActionDelayWrapper, 1), (wrappers.StepLimitWrapper, 9))
    batch.reset(), batch.step([LEFT, LEFT]), batch.step([LEFT, BOTH])
    with pytest.raises(envkit.SpecError):
        batch.step([LEFT, LEFT])
    assert batch.step([LEFT, LEFT]).first()[1]


def test_ctrl_c_anywhere_in_a_batch_step_restarts_every_member():
    batch = batch_of((wrappers.FrameStackingWrapper, 2), (wrappers.EpisodeStatisticsWrapper,))
    for call in range(3, 1000):
        batch.reset()
        try:
            with interrupting(call):
                batch.step([LEFT, RIGHT])
        except KeyboardInterrupt:
            timestep = batch.step([LEFT, RIGHT])
            assert timestep.first().all() and not timestep.observation["step"].any()
        else:
            break
    assert 50 < call < 999


@pytest.mark.parametrize(
    ("error", "endings"), [(refusal, ["truncation"]), (ValueError, ["interrupted"])]
)
def test_a_recorder_cuts_its_episode_unless_the_action_was_refused(tmp_path, error, endings):
    source = Failing(fakes.CountingEnvironment(2))
    env = recording.EpisodeRecorder(wrappers.SinglePrecisionWrapper(source), tmp_path)
    env.reset(), env.step(0)
    source.error = error()
    with pytest.raises(ValueError):
        env.step(0)
    env.step(0)
    assert [episode.ending for episode in recording.load_episodes(tmp_path)] == endings


def test_real_signals_at_random_times(tmp_path, monkeypatch):
    # An interrupt may land in a finaliser, or in pytest's hook for those. A builtin takes none.
    monkeypatch.setattr(sys, "unraisablehook", id)
    armed, rng, hits = False, np.random.default_rng(0), 0

    def interrupt(*_):
        nonlocal armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    # A function, since Python 3.13.0 leaves the jump of a loop outside the `try` around it.
    def step_until_interrupted():
        nonlocal armed
        armed = True
        signal.setitimer(signal.ITIMER_REAL, rng.choice([2e-4, 3e-3]) * rng.random() + 1e-6)
        while armed:  # Python drops an interrupt that lands in a finaliser.
            env.step(0)

    stack = wrappers.FrameStackingWrapper(wrappers.DmEnvWrapper(fakes.CountingEnvironment(6)), 2)
    env = wrappers.SinglePrecisionWrapper(recording.EpisodeRecorder(stack, tmp_path))
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        while hits < 300:
            try:
                step_until_interrupted()
            except KeyboardInterrupt:
                hits += 1
    finally:
        armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    for _ in range(14):  # On a slow machine, no episode ends between two signals.
        env.step(0)
    env.close()
    gc.collect()  # While what was cut off can still fail unheard.
    episodes = list(recording.load_episodes(tmp_path, strict=True))
    assert {episode.ending for episode in episodes} == {"interrupted", "truncation"}
    numbers = [episode.observation["episode"][0, 1] for episode in episodes]
    assert len(set(numbers)) == len(numbers)
    for episode in episodes:
        steps = np.arange(episode.length + 1)
        assert episode.observation["step"].T.tolist() == [[0, *steps[:-1]], [*steps]]
        assert (episode.ending == "interrupted") == (episode.length < 6)
