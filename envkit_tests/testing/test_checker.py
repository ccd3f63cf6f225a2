"""A zoo of broken layers, each found once and blamed under a stack of innocent ones."""

import json
import random

import dm_env
import gymnasium
import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit.testing import assert_conforms, fakes
from envkit_tests.sources import DISCOUNT, REWARD, Echo, Sloppy

SPEC = specs.EnvironmentSpec(
    {"x": specs.BoundedArray((2,), float, -1, 1), "y": specs.Array((), float)},
    specs.BoundedArray((2,), float, -2, 2),
    REWARD,
    DISCOUNT,
)


def source():
    return fakes.RandomEnvironment(SPEC, 6)


class Broken(wrappers.EnvironmentWrapper):
    def __init__(self, environment, change=lambda timestep: timestep, act=lambda action: action):
        super().__init__(environment)
        self.change, self.act = change, act

    def step(self, action):
        timestep = self._environment.step(None if action is None else self.act(action))
        return timestep if timestep.first() else self.change(timestep)


def x_is(function):
    return {
        "change": lambda t: t._replace(
            observation={**t.observation, "x": function(t.observation["x"])}
        )
    }


def into_ring(size):
    ring = [np.zeros(2) for _ in range(size)]

    def write(x):
        ring.append(ring.pop(0))
        ring[0][:] = x
        return ring[0]

    return x_is(write)


def fails_at_maximum(action):
    return action if 1 / float(2 - action[0]) else None


ZOO = [
    ("structure", "observation", lambda: {"change": lambda t: t._replace(observation={"x": 0})}),
    ("shape", "observation/x", lambda: x_is(lambda x: x[:1])),
    ("dtype", "observation/x", lambda: x_is(np.float32)),
    ("bounds", "observation/x", lambda: x_is(lambda x: x + 5)),
    ("nan", "observation/x", lambda: x_is(lambda x: x * np.nan)),
    ("reused-buffer", "observation/x", lambda: into_ring(1)),
    ("reused-buffer", "observation/x", lambda: into_ring(12)),
    ("dtype", "reward", lambda: {"change": lambda t: t._replace(reward=1)}),
    ("structure", "reward", lambda: {"change": lambda t: t._replace(reward=None)}),
    ("nan", "reward", lambda: {"change": lambda t: t._replace(reward=np.nan)}),
    ("bounds", "discount", lambda: {"change": lambda t: t._replace(discount=1.5)}),
    (
        "protocol",
        "step_type",
        lambda: {"change": lambda t: t._replace(step_type=dm_env.StepType.MID)},
    ),
    ("modified-action", "action", lambda: {"act": lambda a: np.multiply(a, 0.5, out=a)}),
    ("bounds", "action", lambda: {"act": lambda a: a * 1.1}),
    ("dtype", "action", lambda: {"act": np.float32}),
    ("action-at-bound", "", lambda: {"act": fails_at_maximum}),
    ("determinism", "observation/x", lambda: x_is(lambda x: x * random.random())),
    ("determinism", "action", lambda: {"act": lambda a: a * random.random()}),
]
STACKS = [
    [],
    [wrappers.EnvironmentWrapper, wrappers.StepLimitWrapper],
    [
        wrappers.ConcatObservationWrapper,
        wrappers.CanonicalSpecWrapper,
        wrappers.SinglePrecisionWrapper,
    ],
    [wrappers.ObservationActionRewardWrapper, wrappers.FrameStackingWrapper],
]


@pytest.mark.parametrize("outer", STACKS, ids=["bare", "forwarding", "agent-ready", "stateful"])
@pytest.mark.parametrize(("kind", "path", "fault"), ZOO, ids=[f"{k}-{p}" for k, p, _ in ZOO])
def test_each_fault_is_found_once_and_blamed_on_its_layer(kind, path, fault, outer):
    def factory():
        return wrappers.wrap_all(Broken(wrappers.StepLimitWrapper(source()), **fault()), outer)

    report = envkit.check(factory, steps=32)
    assert [(p.layer, p.kind, p.path) for p in report.problems] == [("Broken", kind, path)], report


def test_faults_of_two_layers_are_both_reported_with_step_and_count():
    class Outer(Broken):
        pass

    inner = Broken(fakes.RandomEnvironment(SPEC, None), **x_is(np.float32))
    report = envkit.check(Outer(inner, lambda t: t._replace(reward=0)), steps=20)
    # Of the 20 calls, the first two and the ninth start an episode.
    assert [(p.layer, p.path, p.step, p.count) for p in report.problems] == [
        ("Broken", "observation/x", 2, 17),
        ("Outer", "reward", 2, 17),
    ]
    assert json.loads(report.to_json())["problems"][1]["kind"] == "dtype"
    assert "no episode ended" in str(report)
    assert "step" not in vars(inner)


def test_an_environment_that_ignores_the_protocol():
    class Careless(Sloppy):
        def reset(self):
            return super().reset()._replace(reward=0.0)

        def step(self, action):
            timestep = super().step(action)
            return timestep._replace(step_type=dm_env.StepType.LAST) if self.steps > 9 else timestep

    report = envkit.check(lambda: Careless(specs.Array((), float), float), steps=50)
    assert [(p.kind, p.path) for p in report.problems] == [
        ("protocol", "step_type"),
        ("protocol", "reward"),
    ]
    with pytest.raises(AssertionError, match="Careless: reward"):
        assert_conforms(Careless(specs.Array((), float), float), steps=5)


def test_it_always_ends():
    class Endless(wrappers.EnvironmentWrapper):
        def reset(self):
            raise OSError("no licence")

    report = envkit.check(Endless(source()))
    assert report.steps < 30
    assert "raised OSError: no licence" in report.problems[0].message
    assert "returned a tuple" in str(envkit.check(Broken(source(), tuple), steps=30))


def test_bad_and_changing_specs():
    assert envkit.check(Sloppy([1, 2], float)).problems[0].kind == "spec"

    class Grows(Sloppy):
        def observation_spec(self):
            return specs.BoundedArray((), float, 0, 100 + self.steps)

    assert [p.kind for p in envkit.check(Grows(None, float), steps=5).problems] == ["spec"]


def test_a_gymnasium_source_is_named():
    class Overshoots(Echo):
        def step(self, action):
            return super().step(action + 1)

    (problem,) = envkit.check(Overshoots(gymnasium.spaces.Box(0, 1)), steps=20).problems
    assert (problem.layer, problem.kind) == ("GymWrapper(Overshoots)", "bounds")


def test_an_outer_layer_that_edits_in_place_is_not_the_inner_ones_fault():
    env = Broken(source(), **x_is(lambda x: np.multiply(x, 0.5, out=x)))
    assert envkit.check(env, steps=30).ok


def found(report):
    return [(problem.layer, problem.kind, problem.path) for problem in report.problems]


@pytest.mark.parametrize("method", ["reset", "step"])
def test_one_exception_is_one_problem_whatever_call_met_it(method):
    class Fragile(fakes.CountingEnvironment):
        def _generate_fake_observation(self):
            if self._step == (0 if method == "reset" else 3):
                raise KeyError("lost")
            return super()._generate_fake_observation()

    assert found(envkit.check(Fragile, steps=40)) == [("Fragile", "exception", "")]


def test_layers_that_refuse_or_move_a_bad_value_are_innocent():
    for layer in (
        wrappers.ValidatingWrapper,
        lambda env: wrappers.CastWrapper(env, "float16"),
        lambda env: wrappers.RenameObservationWrapper(env, {"x": "y", "y": "x"}),
    ):
        report = envkit.check(layer(Broken(source(), **x_is(lambda x: x + 1e6))), steps=30)
        assert found(report) == [("Broken", "bounds", "observation/x")]


def test_an_inner_fault_does_not_hide_unrelated_outer_ones():
    class Adds(wrappers.EpisodeWrapper):
        def __init__(self, environment):
            super().__init__(environment)
            self._set_specs(observations={**SPEC.observations, "c": DISCOUNT})

        def _on_first(self, timestep):
            return timestep._replace(observation={**timestep.observation, "c": 9.0})

        def _on_step(self, timestep):
            return {}["missing"] if timestep.last() else self._on_first(timestep)

    env = Adds(Broken(Broken(source(), **x_is(lambda x: x + 5)), lambda t: t._replace(reward=1)))
    assert set(found(envkit.check(env, steps=40))) == {
        ("Broken", "bounds", "observation/x"),
        ("Broken #2", "dtype", "reward"),
        ("Adds", "bounds", "observation/c"),
        ("Adds", "exception", ""),
    }


def test_a_failing_close_is_a_problem():
    class Sticky(Echo):
        def close(self):
            raise OSError("busy")

    report = envkit.check(lambda: Sticky(gymnasium.spaces.Discrete(1)), steps=9)
    assert [problem.message for problem in report.problems] == ["close raised OSError: busy"]
