import numpy as np
import pytest

import envkit
from envkit import wrappers
from envkit.wrappers import RunningStatistics

DATA = np.random.default_rng(0).normal(3, 2, (200, 2))


def of(*parts):
    statistics = RunningStatistics()
    for part in parts:
        statistics.update(part)
    return statistics


def test_updates_and_merges_give_the_mean_and_variance_of_all_values():
    merged = of(DATA[:30])
    merged.merge(of(DATA[30:]))
    for statistics in (of(DATA), of(DATA[:5], DATA[5], DATA[6:].reshape(2, -1, 2)), merged):
        moments = statistics.moments[""]
        assert moments.weight == pytest.approx(200.0001, abs=1e-9)
        np.testing.assert_allclose(moments.mean, DATA.mean(0), rtol=1e-5)
        np.testing.assert_allclose(moments.variance, DATA.var(0), rtol=1e-5)


def test_normalize_reads_float_leaves_and_updates_nothing():
    statistics = of({"x": DATA, "n": np.arange(200)})
    result = statistics.normalize({"x": DATA, "n": 7}, clip=1)
    expected = np.clip((DATA - DATA.mean(0)) / DATA.std(0), -1, 1)
    np.testing.assert_allclose(result["x"], expected, atol=1e-4)
    assert result["n"] == 7
    assert repr(statistics).startswith("<RunningStatistics: x (2,): 200 seen, mean [2.")


def test_wrong_shapes_and_empty_statistics_are_refused():
    with pytest.raises(envkit.SpecError, match=r"ends in \(2,\), got float64 of shape \(4, 3\)"):
        of(DATA, np.zeros((4, 3)))
    with pytest.raises(ValueError, match="empty"):
        RunningStatistics().normalize(DATA)


def pendulum():
    return envkit.load("gym:Pendulum-v1", seed=0)


@pytest.mark.parametrize("outer", [lambda env: env, wrappers.SinglePrecisionWrapper])
def test_frozen_is_set_from_the_outside(outer):
    inner = wrappers.NormalizeObservationWrapper(pendulum())
    middle = wrappers.NormalizeRewardWrapper(wrappers.DmEnvWrapper(inner))
    env = outer(middle)
    env.reset(), env.step([0.0])
    env.frozen = True
    env.step([0.0])
    assert env.frozen is inner.frozen is middle.frozen is True
    assert [round(layer.statistics.moments[""].weight) for layer in (inner, middle)] == [2, 1]


def test_a_wrappers_own_attribute_frozen_stays_its_own():
    class Ice(wrappers.EnvironmentWrapper):
        def __init__(self, environment):
            super().__init__(environment)
            self.frozen = "lake"

    inner = wrappers.NormalizeObservationWrapper(pendulum())
    assert (Ice(inner).frozen, inner.frozen) == ("lake", False)
    assert not hasattr(wrappers.StepLimitWrapper(pendulum()), "frozen")


def test_freezing_passes_a_wrapper_that_reads_it_and_gymnasiums_interface():
    class Reads(wrappers.EnvironmentWrapper):
        def __init__(self, environment):
            super().__init__(environment)
            self.training = not environment.frozen

    inner = wrappers.NormalizeObservationWrapper(pendulum())
    batch = envkit.batch.make(pendulum, 2).wrap(wrappers.NormalizeObservationWrapper)
    vector = batch.to_gymnasium()
    for outer, stack in (
        (Reads(inner), inner),
        (envkit.to_gymnasium(inner), inner),
        (vector, batch),
        (envkit.batch.from_gymnasium(vector), batch),
    ):
        for frozen in (True, False):
            outer.frozen = frozen
            assert stack.frozen is frozen


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}", "it lacks the key 'version'"),
        ('{"version": 1, "leaves": {"": {"shape": [], "mean": 1%s}}}' % ("0" * 400), "too large"),
        (" " * 1001, "it is over"),
    ],
    ids=["no version", "overflow", "size"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr("envkit.transforms.statistics._MAX_BYTES", 1000)
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=f"bad.json is not a file that .*{cause}"):
        RunningStatistics.load(path)
    with pytest.raises(ValueError, match="a file holds at most"):
        of(np.zeros((2, 999))).save(path)
    assert path.read_text() == text


@pytest.mark.filterwarnings("error")
def test_infinities_of_both_signs_count_as_the_mean_in_silence():
    statistics = of(np.array([[1.0], [3.0]]), np.array([[np.inf], [-np.inf]]))
    assert statistics.moments[""].mean == pytest.approx([2])
