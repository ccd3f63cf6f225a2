"""A user's stateful transform is held to its specs."""

import numpy as np
import pytest
from dm_env import StepType

import envkit
from envkit import specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Smooth


def counting():
    return fakes.CountingEnvironment(episode_length=3)


def test_first_restarts_the_state_alone_and_on_a_batch():
    env = wrappers.StatefulWrapper(counting(), Smooth)
    assert [env.step(0).reward for _ in range(6)] == [None, 0.5, 1.25, 2.125, None, 0.5]
    batch = envkit.batch.make(counting, 2).wrap(Smooth, rate=0.5)
    rewards = [batch.step([0, 0], restart=[1] * (t == 2)).reward.tolist() for t in range(4)]
    assert rewards == [[0, 0], [0.5, 0.5], [1.25, 0], [2.125, 0.5]]


def test_a_registered_one_goes_into_configs(monkeypatch):
    monkeypatch.setitem(envkit.core.registries.WRAPPERS, "Smooth", Smooth)
    config = {
        "environment": "gym:CartPole-v1",
        "wrappers": [{"name": "Smooth", "kwargs": {"rate": 0.25}}],
    }
    env = envkit.from_config(config)
    assert [env.step(0).reward for _ in range(2)] == [None, 0.25]
    assert envkit.to_config(env) == config


def made_of(**methods):
    return wrappers.StatefulWrapper(counting(), type("Mine", (transforms.Stateful,), methods))


@pytest.mark.parametrize(
    "methods, message",
    [
        ({"init": lambda self, shape: np.zeros(3)}, r"Mine: state.*expected shape \(2, 3, 3\)"),
        ({"observe": lambda self, state, t: t}, "Mine.*the state and a value"),
        ({"observe": lambda self, s, t: (s, t._replace(reward=[1, 2]))}, "Mine: reward"),
        ({"observe": lambda self, s, t: (s, t._replace(step_type=StepType.MID))}, "only MID"),
        ({"act": lambda self, state, action: (state, 99)}, "Mine: action"),
    ],
)
def test_its_mistakes_are_named(methods, message):
    with pytest.raises(envkit.SpecError, match=message):
        env = made_of(**methods)
        env.reset(), env.step(0)


def test_specs_take_leading_axes():
    spec = {"a": specs.BoundedArray((2,), np.float32, 1, 2), "b": specs.OneHotArray(3)}
    assert specs.default_value(spec, (4, 5))["a"].tolist() == np.ones((4, 5, 2)).tolist()
    drawn = specs.sample(spec, 0, (4, 5))
    assert drawn["b"].sum(-1).tolist() == np.ones((4, 5)).tolist()
    assert len(np.unique(drawn["a"])) == 40
    specs.validate(spec, drawn, (4, 5))
    drawn["a"][3, 4, 1] = 3
    with pytest.raises(envkit.SpecError, match="a"):
        specs.validate(spec, drawn, (4, 5))
    with pytest.raises(envkit.SpecError, match="shape"):
        specs.validate(spec, specs.sample(spec, 0, 4), (4, 5))
