import functools

import numpy as np
import pytest
from hypothesis import given

from envkit import testing
from envkit.specs.structure import Structure
from envkit.testing import strategies


class Learner:
    """TD(0) for values. Its policy is right from the start."""

    def __init__(self, spec, discount_factor, rate=0.3, scale=1, masks=True, dtype=None, noise=0):
        self.spec, self.discount, self.rate, self.scale = spec.actions, discount_factor, rate, scale
        self.masks, self.dtype, self.noise = masks, dtype or spec.actions.dtype, noise
        self.values, self.rng = np.zeros(spec.observations.shape), np.random.default_rng(0)

    def observe_first(self, timestep):
        pass

    def select_action(self, observation):
        self.seen, cue = observation, min(observation.argmax(), 1)
        return np.full(self.spec.shape, cue - 0.5 * bool(self.spec.shape), self.dtype)

    def observe(self, action, next_timestep):
        future = self.discount * (next_timestep.observation @ self.values)
        target = self.scale * next_timestep.reward + future * (
            next_timestep.discount if self.masks else 1
        )
        target += self.noise * self.rng.normal()
        self.values += self.rate * (target - self.seen @ self.values) * self.seen

    def update(self):
        pass


def examine(steps=1000, continuous=None, **options):
    make = functools.partial(Learner, **options)
    return testing.check_agent(
        make, value=lambda a, o: o @ a.values, steps=steps, continuous=continuous
    )


@pytest.mark.parametrize("continuous", [None, True])
def test_a_sound_learner_passes(continuous):
    report = examine(continuous=continuous, noise=0.02)
    assert report and report.faults == []
    assert [part for part, verdict in report.verdicts.items() if verdict != "ok"] == ["memory"]


@pytest.mark.parametrize(
    ("options", "part", "verdict"),
    [
        ({"rate": 1e-3}, "value loss", "converging"),
        ({"rate": 1e-5}, "value loss", "converging"),
        ({"rate": 1e-3, "noise": 0.5}, "value loss", "converging"),
        ({"rate": 0.03}, "discounting", "converging"),
        ({"rate": 0}, "value loss", "wrong"),
        ({"rate": -1e-3}, "value loss", "wrong"),
        ({"scale": 0.5, "rate": 4e-3}, "value loss", "wrong"),
        ({"scale": 0.5, "noise": 0.5}, "value loss", "wrong"),
        ({"scale": 2}, "value loss", "wrong"),
        ({"masks": False}, "bootstrapping", "wrong"),
        ({"dtype": np.int64}, "actions", "wrong"),
    ],
)
@pytest.mark.slow
def test_slow_is_told_from_wrong(options, part, verdict):
    report = examine(**options)
    assert {p: v for p, v in report.verdicts.items() if v not in ("ok", "skipped")} == {
        part: verdict
    }, report
    assert not report.ok


def test_without_values_only_the_policy_is_judged_and_floats_are_noticed():
    def make(spec):
        assert spec.actions.dtype == np.float32
        return Learner(spec, 0.9, dtype=np.float64)

    report = testing.check_agent(make, steps=100)
    assert (report.verdicts["policy"], report.verdicts["discounting"]) == ("ok", "skipped")
    assert "expected dtype float32, got float64" in str(report)
    with pytest.raises(ValueError, match="give the agent's discount_factor"):
        testing.check_agent(make, value=max)


@given(strategies.environment_specs(strategies.array_specs(["float32"])))
def test_specs_of_floats_only(spec):
    assert {leaf.dtype.kind for leaf in Structure(spec).leaves} == {"f"}
