import gymnasium
import numpy as np
import pytest

import envkit
from envkit import wrappers
from envkit.specs import Array
from envkit_tests.sources import field, observing, paying

Normalize = wrappers.NormalizeObservationWrapper


def test_both_equal_gymnasiums():
    theirs = gymnasium.wrappers.NormalizeReward(
        gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1")), gamma=0.9
    )
    ours = wrappers.NormalizeRewardWrapper(Normalize(envkit.load("gym:Pendulum-v1", seed=0)), 0.9)
    ours.reset(), theirs.reset(seed=0)
    # Gymnasium's starting guess is 0, which counts for little once the values have spread.
    for step, action in enumerate(np.linspace(-2, 2, 60, dtype=np.float32)[:, None]):
        timestep, (observation, reward, *_) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(
            timestep.observation, observation, atol=1e-3 if step > 20 else 0.3
        )
        assert timestep.reward == pytest.approx(reward)


def test_statistics_are_shared_frozen_saved_and_restored(tmp_path):
    def source():
        return observing(
            {"x": Array((), float), "n": Array((), int)}, *[{"x": x, "n": 7} for x in (1, 3)]
        )

    train = Normalize(source())
    evaluation = Normalize(source(), statistics=train.statistics, frozen=True, clip=0.5)
    field(train, "observation", 200)
    before = dict(train.statistics.moments)
    assert field(evaluation, "observation", 2) == [{"x": -0.5, "n": 7}, {"x": 0.5, "n": 7}]
    assert train.statistics.moments == before
    assert before["x"][1:] == pytest.approx((2, 1), abs=1e-4)

    train.statistics.save(tmp_path / "statistics.json")
    resumed = Normalize(
        source(), statistics=wrappers.RunningStatistics.load(tmp_path / "statistics.json")
    )
    assert field(resumed, "observation", 4) == field(train, "observation", 4)
    with pytest.raises(ValueError, match="expected statistics of"):
        Normalize(source(), ["n"], statistics=train.statistics)


def test_a_file_of_format_1_opens_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "statistics.json"
    text = (
        '{"version": 1, "leaves": {"": {"weight": 9, "shape": [], "mean": [1], "variance": [4]}}}'
    )
    path.write_text(text)
    env = Normalize(paying([0]), statistics=wrappers.RunningStatistics.load(path), frozen=True)
    assert env.reset().observation == pytest.approx(-0.5)
    path.write_text(text.replace("[4]", "[-4]"))
    with pytest.raises(ValueError, match="statistics.json is not a file"):
        wrappers.RunningStatistics.load(path)


def test_nan_passes_on_and_counts_as_the_mean():
    observations = field(Normalize(observing(Array((), float), 1, np.nan, 3)), "observation", 3)
    # Of 1, 1 and 3, the mean is 5/3 and the variance 8/9.
    assert observations[1:] == pytest.approx([np.nan, 2**0.5], abs=1e-3, nan_ok=True)
    rewards = field(wrappers.NormalizeRewardWrapper(paying([1, np.nan, 3])), "reward", 4)
    assert np.isnan(rewards[2]) and np.isfinite(rewards[3])


def test_the_return_does_not_leak_into_the_next_episode():
    env = wrappers.NormalizeRewardWrapper(paying([2]))
    field(env, "reward", 20)
    assert env.statistics.moments[""].mean == pytest.approx(2, abs=1e-3)
