"""Stateful layers, statistics and freezing on a whole batch."""

import copy
import functools

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import batch, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Smooth
from envkit_tests.trajectories import assert_same

PENDULUM = "gym:Pendulum-v1"
LAYERS = [
    functools.partial(wrappers.ObservationNoiseWrapper, std=0.1),
    functools.partial(wrappers.StepLimitWrapper, step_limit=4),
    wrappers.TimeoutObservationWrapper,
    functools.partial(wrappers.StickyActionWrapper, probability=0.5),
    functools.partial(wrappers.RewardDelayWrapper, delay=1),
    functools.partial(wrappers.StatefulWrapper, transform=Smooth),
    wrappers.ObservationActionRewardWrapper,
]


def play(env, steps=12):
    rng, seen = np.random.default_rng(0), [env.reset()]
    for step in range(steps):
        seen.append(env.step(env.sample_actions(rng)))
        seen += [env.reset([1])] if step == 1 else []
    return seen


def wrapped(env, layers):
    return functools.reduce(lambda inner, layer: inner.wrap(layer), layers, env)


@pytest.mark.parametrize(
    "backend, inside",
    [("inline", 0), ("inline", 1), pytest.param("process", 1, marks=pytest.mark.slow)],
)
def test_the_batchs_seed_gives_each_row_its_members_draws(backend, inside):
    expected = play(batch.make(PENDULUM, 3, seed=4, wrappers=LAYERS))
    with batch.make(PENDULUM, 3, backend, seed=4, wrappers=LAYERS[:inside]) as env:
        assert_same(play(wrapped(env, LAYERS[inside:])), expected)


def test_a_wrappers_own_seed_gives_row_i_the_member_seed():
    env = batch.make(lambda: fakes.ContinuousEnvironment(observation_dim=2, dtype=float), 3, seed=0)
    noise = env.wrap(wrappers.ObservationNoiseWrapper, 1.0, seed=9).reset().observation
    for row in range(3):
        source = fakes.ContinuousEnvironment(observation_dim=2, dtype=float)
        alone = wrappers.ObservationNoiseWrapper(source, 1.0, seed=batch.member_seed(9, row))
        assert_same(noise[row], alone.reset().observation)
    assert len(np.unique(noise)) == 6


def test_snapshots_copies_and_reseeds_cover_the_layers():
    layers = [*LAYERS, wrappers.NormalizeRewardWrapper, wrappers.EpisodeStatisticsWrapper]
    env = wrapped(batch.make(PENDULUM, 3, seed=4), layers)
    env.reset(), env.step(np.ones((3, 1)))
    saved, twin = env.snapshot(), copy.deepcopy(env)
    expected = [env.step(np.ones((3, 1))) for _ in range(6)]
    env.restore(saved)
    for each in (env, twin):
        assert_same([each.step(np.ones((3, 1))) for _ in range(6)], expected)
    whole = wrapped(batch.make(PENDULUM, 3, seed=4), LAYERS)
    members = batch.make(PENDULUM, 3, seed=4, wrappers=LAYERS)
    for each in (whole, members):
        each.call("reseed", 11, members=[2])
    assert_same(play(whole), play(members))


def test_a_batch_without_members_is_normalised_as_gymnasium_does_it():
    theirs = gymnasium.wrappers.vector.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 4))
    ours = batch.from_gymnasium(gymnasium.make_vec("CartPole-v1", 4), seed=3)
    ours = ours.wrap(wrappers.NormalizeObservationWrapper)
    np.testing.assert_allclose(ours.reset().observation, theirs.reset(seed=3)[0], atol=1e-4)
    for action in np.random.default_rng(0).integers(2, size=(60, 4)):
        np.testing.assert_allclose(ours.step(action).observation, theirs.step(action)[0], atol=1e-4)
    assert ours.statistics.moments[""].weight == pytest.approx(theirs.obs_rms.count)


def test_first_rows_do_not_count_as_returns():
    env = batch.make(lambda: fakes.CountingEnvironment(episode_length=2), 2)
    env = env.wrap(wrappers.NormalizeRewardWrapper, 0.5)
    assert [env.step([0, 0]).reward.any() for _ in range(4)] == [False, True, True, False]
    moments = env.statistics.moments[""]
    # Each member's returns are 1 and 0.5 * 1 + 2.
    assert (moments.weight, moments.mean) == pytest.approx((4, 1.75), abs=1e-3)


def test_episode_statistics_equal_each_members_own():
    def make(**options):
        return batch.make(
            lambda index: fakes.CountingEnvironment(episode_length=2 + index), 3, **options
        )

    whole = make().wrap(wrappers.EpisodeStatisticsWrapper).wrap(wrappers.SignRewardWrapper)
    members = make(wrappers=[wrappers.EpisodeStatisticsWrapper])

    def facts(env):
        ends = [
            (i["episode"]["r"], i["episode"]["l"]) if "episode" in i else None
            for i in env.get_info()
        ]
        history = [[item[:2] for item in own] for own in env.get("finished_episodes")]
        return ends, history, *map(env.get, ("episode_return", "episode_length", "num_episodes"))

    for step in range(11):
        for env in (whole, members):
            env.reset([2]) if step == 2 else env.step([0, 0, 0])
        assert facts(whole) == facts(members)
    assert whole.num_episodes == len(whole.finished_episodes) == 3 + 2 + 1


class Labelled(wrappers.ScaleRewardWrapper):
    def __init__(self, environment):
        super().__init__(environment, 2.0)
        self.label = "double"

    def describe(self, prefix):
        return prefix + self.label

    def lives(self):
        return self.get_info().get("lives", 0)


def test_a_wrappers_own_methods_survive():
    env = batch.make(fakes.CountingEnvironment, 2).wrap(Labelled).wrap(wrappers.StepLimitWrapper, 3)
    assert env.describe("a ") == "a double"
    assert env.call("describe", "a ") == ["a double"] * 2
    assert env.get("label", [1]) == ["double"]
    with pytest.raises(envkit.UnsupportedError, match="share one Labelled"):
        env.call("describe", "a ", members=[1])
    with pytest.raises(envkit.UnsupportedError, match="on the members"):
        env.call("lives")
    env.label = "twice"
    assert env.describe("") == "twice"


def normalised(statistics, **options):
    return [
        functools.partial(wrappers.NormalizeObservationWrapper, statistics=statistics, **options)
    ]


@pytest.mark.slow
def test_normalisers_that_would_learn_apart_are_refused():
    statistics = wrappers.RunningStatistics()
    fix = r".*batch.wrap\(NormalizeObservationWrapper"
    with pytest.raises(ValueError, match=f"its own copy{fix}"):
        batch.make(PENDULUM, 1, "process", wrappers=normalised(statistics))
    for backend in ("inline", "process"):
        with pytest.raises(ValueError, match=f"learn apart{fix}"):
            batch.make(PENDULUM, 2, backend, wrappers=normalised(None))
    batch.make(PENDULUM, 2, wrappers=normalised(statistics)).reset()
    assert round(statistics.moments[""].weight) == 2
    with batch.make(PENDULUM, 2, "process", wrappers=normalised(statistics, frozen=True)) as env:
        with pytest.raises(envkit.UnsupportedError, match=fix):
            env.frozen = False
        assert env.get("frozen") == [True, True]


@pytest.mark.slow
def test_freezing_reaches_the_layers_and_the_workers():
    with batch.make(PENDULUM, 1, "process", wrappers=normalised(None)) as inner:
        env = inner.wrap(wrappers.NormalizeRewardWrapper).wrap(wrappers.FrameStackingWrapper)

        def weights():
            env.step(np.zeros((1, 1)))
            return [round(s.moments[""].weight) for s in (env.statistics, *inner.get("statistics"))]

        env.reset()
        assert weights() == [1, 2]
        env.frozen = True
        assert (weights(), env.frozen, inner.frozen) == ([1, 2], True, True)
        env.frozen = False
        assert weights() == [2, 3]
