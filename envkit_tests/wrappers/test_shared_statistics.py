"""What a normaliser's statistics survive: odd values, threads, freezing and restoring."""

import concurrent.futures
import sys

import numpy as np
import pytest
from dm_env.specs import Array

import envkit
from envkit import wrappers
from envkit.wrappers import NormalizeObservationWrapper as Normalize
from envkit_tests.sources import field, observing


def pendulum():
    return envkit.load("gym:Pendulum-v1", seed=0)


def stepped(env, steps=30):
    for _ in range(steps):
        env.step([1.0])
    return env


def weight(statistics):
    return round(statistics.moments[""].weight)


def test_an_infinite_beam_does_not_stop_its_neighbour_being_normalised():
    readings = ([np.inf, speed] for speed in (40.0, 60.0))
    env = Normalize(observing(Array((2,), float), *map(np.array, readings)))
    assert field(env, "observation", 2)[-1] == pytest.approx([np.inf, 1], rel=1e-3)
    assert weight(env.statistics) == 2


def test_values_far_from_zero_keep_their_deviation():
    statistics = wrappers.RunningStatistics()
    statistics.update([[101_324.0], [101_326.0]])
    assert statistics.normalize([101_326.0]) == pytest.approx([1])


def test_threads_lose_no_update():
    statistics, interval = wrappers.RunningStatistics(), sys.getswitchinterval()
    envs = [Normalize(pendulum(), statistics=statistics) for _ in range(4)]
    sys.setswitchinterval(1e-6)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(stepped, envs, [500] * 4))
    finally:
        sys.setswitchinterval(interval)
    assert weight(statistics) == 2000


def test_frozen_statistics_that_nobody_can_fill_are_refused():
    with pytest.raises(envkit.SpecError, match="frozen, and its statistics are empty"):
        wrappers.SinglePrecisionWrapper(Normalize(pendulum(), frozen=True)).reset()
    batch = envkit.batch.make("gym:Pendulum-v1", 2).wrap(Normalize, frozen=True)
    with pytest.raises(envkit.SpecError, match="frozen, and its statistics are empty"):
        batch.reset()


def test_a_checkpoint_fills_a_frozen_stack_and_leaves_it_frozen():
    train, evaluation = stepped(Normalize(pendulum())), Normalize(pendulum(), frozen=True)
    evaluation.restore(train.snapshot())
    train.frozen = True
    np.testing.assert_array_equal(evaluation.step([0]).observation, train.step([0]).observation)
    assert evaluation.frozen and weight(evaluation.statistics) == 30


def test_a_frozen_checkpoint_freezes():
    train, resumed = stepped(Normalize(pendulum())), Normalize(pendulum())
    train.frozen = True
    resumed.restore(train.snapshot())
    assert weight(stepped(resumed).statistics) == 30


def test_a_frozen_layer_never_rewinds_statistics_that_it_was_given():
    train = stepped(Normalize(pendulum()))
    evaluation = stepped(Normalize(pendulum(), statistics=train.statistics, frozen=True))
    snapshot = evaluation.snapshot()
    stepped(train)
    evaluation.restore(snapshot)
    assert weight(train.statistics) == 60


@pytest.mark.parametrize("is_batch", [False, True])
def test_statistics_that_are_set_through_an_outer_layer_take_effect(is_batch):
    trained = wrappers.RunningStatistics()
    trained.update(np.repeat([[99.0], [101.0]], 3, 1).repeat(5000, 0))
    layers = [Normalize, wrappers.SinglePrecisionWrapper]
    if is_batch:
        env = envkit.batch.make("gym:Pendulum-v1", 2).wrap(layers[0]).wrap(layers[1])
    else:
        env = wrappers.wrap_all(pendulum(), layers)
    env.statistics = trained
    assert env.reset().observation.max() < -50


def test_an_element_is_centred_on_its_first_finite_value():
    statistics = wrappers.RunningStatistics()
    for reading in (np.inf, 101_325.0, 101_327.0):
        statistics.update([[reading, 0.0]])
    # The first counts as the mean, so these are 101,325 twice and 101,327.
    assert statistics.moments[""].variance[0] == pytest.approx(8 / 9, rel=1e-3)


def test_a_frozen_checkpoint_brings_its_statistics_into_those_that_were_given():
    train = stepped(Normalize(pendulum()))
    train.frozen = True
    resumed = Normalize(pendulum(), statistics=wrappers.RunningStatistics())
    resumed.restore(train.snapshot())
    assert weight(resumed.statistics) == 30


def test_statistics_pass_through_a_view_and_are_refused_where_they_cannot_act():
    trained, env = stepped(Normalize(pendulum())), Normalize(pendulum())
    envkit.to_gymnasium(env).statistics = trained.statistics
    assert env.statistics is trained.statistics
    members = envkit.batch.make(lambda: Normalize(pendulum(), statistics=env.statistics), 2)
    for stack in (envkit.Pipeline.of(trained).wrap(pendulum()), members):
        with pytest.raises(envkit.UnsupportedError):
            stack.statistics = wrappers.RunningStatistics()
