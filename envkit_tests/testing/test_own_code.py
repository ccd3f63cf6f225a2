"""`check` on a user's own simulator and transforms, and what it leaves behind."""

import functools
import json
import threading
import unittest

import dm_env
import numpy as np
import pytest
from dm_env import test_utils

import envkit
from envkit import recording, specs, testing, transforms, wrappers
from envkit.cli.main import main


class Cart(dm_env.Environment):
    """A sound simulator, with episodes of five steps."""

    def __init__(self, seed=0):
        self.rng, self.t = np.random.default_rng(seed), None

    def observation_spec(self):
        return {"x": specs.Array((3,), float), "pair": (specs.Array((), np.float32),)}

    def action_spec(self):
        return specs.BoundedArray((), float, -1, 1)

    def look(self):
        return {"x": self.rng.normal(size=3), "pair": (np.float32(self.t),)}

    def reset(self):
        self.t = 0
        return dm_env.restart(self.look())

    def step(self, action):
        if self.t in (None, 5):
            return self.reset()
        self.t += 1
        return (dm_env.truncation if self.t == 5 else dm_env.transition)(1.0, self.look())


def cart_with(**methods):
    return type("Faulty", (Cart,), methods)


def needs_reset(self, action):
    assert self.t is not None, "call reset first"
    return Cart.step(self, action)


def goes_on(self, action):
    self.t = 4 if self.t == 5 else self.t
    return Cart.step(self, action)


FAULTY = {
    "dtype": cart_with(look=lambda self: {**Cart.look(self), "pair": (0.5,)}),
    "got a list": cart_with(look=lambda self: {**Cart.look(self), "x": [0.0, 1.0, 2.0]}),
    "tuple": cart_with(look=lambda self: {**Cart.look(self), "pair": [np.float32(0)]}),
    "None at FIRST": cart_with(reset=lambda self: Cart.reset(self)._replace(reward=0.0)),
    "StepType": cart_with(reset=lambda self: Cart.reset(self)._replace(step_type=0)),
    "before any reset": cart_with(step=needs_reset),
    "after LAST": cart_with(step=goes_on),
}


def passes_dm_envs_own_tests(kind):
    class Case(test_utils.EnvironmentTestMixin, unittest.TestCase):
        def make_object_under_test(self):
            return kind()

    return (
        unittest.defaultTestLoader.loadTestsFromTestCase(Case)
        .run(unittest.TestResult())
        .wasSuccessful()
    )


@pytest.mark.parametrize("wrap", [lambda env: env, envkit.make_environment])
@pytest.mark.parametrize("words", FAULTY)
def test_a_unit_test_finds_what_dm_envs_own_finds_even_beneath_a_bridge(words, wrap):
    class Case(testing.ConformanceMixin):
        check_steps = 40

        def make_environment(self, seed):
            return wrap(FAULTY[words](seed))

    assert passes_dm_envs_own_tests(Cart) and not passes_dm_envs_own_tests(FAULTY[words])
    testing.assert_conforms(lambda seed: wrap(Cart(seed)), steps=40)
    with pytest.raises(AssertionError, match=f"(?s)Faulty.*{words}"):
        Case().test_environment_conforms()


def test_a_repair_fails_only_when_strict():
    env = envkit.make_environment(FAULTY["dtype"]())
    testing.assert_conforms(env, steps=20, strict=False)
    assert "repaired" in envkit.check(env, steps=20).notes[0]
    with pytest.raises(AssertionError, match="float64"):
        testing.assert_conforms(env, steps=20)


def on_x(function):
    class OnX(transforms.Transform):
        def __init__(self, spec):
            super().__init__(spec, spec)

        def apply(self, value, lead):
            return {**value, "x": function(value["x"])}

    return functools.partial(wrappers.TransformWrapper, observation=OnX)


class TotalOnSelf(transforms.Stateful):
    total = 0.0

    def observe(self, state, timestep):
        self.total = self.total + timestep.reward
        return state, timestep._replace(reward=self.total)


class SmoothOnSelf(transforms.Stateful):
    mean = 0.0

    def act(self, state, action):
        self.mean = 0.9 * self.mean + 0.1 * action
        return state, self.mean


class ChangeOnSelf(transforms.Stateful):
    def observe(self, state, timestep):
        before, self.last = 0 if timestep.first() else self.last, timestep.observation["x"][0]
        return state, timestep._replace(reward=self.last - before)


def counting(env):
    calls = []
    return wrappers.MapRewardWrapper(env, lambda x: calls.append(x) or x + len(calls))


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (on_x(lambda x: x / np.linalg.norm(x)), [("leading-axes", "observation/x")]),
        (on_x(lambda x: x[::-1]), [("leading-axes", "observation/x")]),
        (on_x(lambda x: x.reshape(3)), [("leading-axes", "")]),
        (on_x(lambda x: x[..., ::-1] @ np.ones((3, 3))), []),
        (lambda env: wrappers.StatefulWrapper(env, TotalOnSelf), [("hidden-state", "reward")]),
        (lambda env: wrappers.StatefulWrapper(env, SmoothOnSelf), [("hidden-state", "action")]),
        (lambda env: wrappers.StatefulWrapper(env, ChangeOnSelf), [("hidden-state", "reward")]),
        (on_x(lambda x: 1e-9 * x / np.abs(x).max()), [("leading-axes", "observation/x")]),
        (counting, []),
    ],
)
def test_transforms_are_tried_as_they_will_be_run(wrap, expected):
    report = envkit.check(lambda seed: wrap(Cart(seed)), steps=30)
    assert [(problem.kind, problem.path) for problem in report.problems] == expected


class Rewinds(wrappers.EnvironmentWrapper):
    """Begins every episode from one snapshot, and looks a step ahead at each step."""

    saved = None
    ended = True

    def reset(self):
        if self.saved is None:
            self.first, self.saved = self.environment.reset(), self.environment.snapshot()
        self.environment.restore(self.saved)
        self.ended = False
        return self.first._replace(observation=self.first.observation.copy())

    def step(self, action):
        if self.ended:
            return self.reset()
        now = self.environment.snapshot()
        self.environment.step(action)
        self.environment.restore(now)
        timestep = self.environment.step(action)
        self.ended = timestep.last()
        return timestep


def test_a_wrapper_that_restores_its_inner_layer_is_followed():
    testing.assert_conforms(
        lambda seed: Rewinds(envkit.make_environment("gym:CartPole-v1", seed=seed)), steps=150
    )


def stack(folder):
    env = recording.EpisodeRecorder(envkit.load("gym:CartPole-v1", seed=7), folder)
    return wrappers.NormalizeObservationWrapper(env)


def test_what_is_handed_in_stays_as_it_was_and_nothing_is_recorded(tmp_path):
    env, twin = stack(tmp_path), stack(tmp_path)
    env.reset(), twin.reset()
    record = functools.partial(recording.EpisodeRecorder, directory=tmp_path)
    for subject in (
        env,
        lambda: stack(tmp_path),
        lambda seed: envkit.batch.make("gym:CartPole-v1", 2, seed=seed, wrappers=[record]),
    ):
        assert envkit.check(subject, steps=50).ok
    assert not [*tmp_path.glob("*.npz")]
    for _ in range(30):
        np.testing.assert_array_equal(env.step(0).observation, twin.step(0).observation)


def test_a_batch_stays_as_it_was():
    batch, twin = (envkit.batch.make("gym:CartPole-v1", 2, seed=7) for _ in range(2))
    assert envkit.check(batch, steps=30).ok
    np.testing.assert_array_equal(batch.reset().observation, twin.reset().observation)


class Tangled(Cart):
    """A deep copy of it would draw from the original's generator, and lose its marker."""

    READY = object()

    def __init__(self, seed=0):
        super().__init__(seed)
        self.noise, self.mode = lambda: self.rng.normal(size=3), self.READY

    def look(self):
        assert self.mode is self.READY
        return {"x": self.noise() + self.rng.spawn(1)[0].random(), "pair": (np.float32(self.t),)}


@pytest.mark.parametrize(
    "wrap", [lambda x: x, wrappers.FrameStackingWrapper, envkit.make_environment]
)
def test_a_plain_simulator_is_put_back_in_mid_episode(wrap):
    env, twin = wrap(Tangled()), wrap(Tangled())
    env.reset(), twin.reset()
    testing.assert_conforms(env, steps=30)
    np.testing.assert_array_equal(env.step(0.0).observation["x"], twin.step(0.0).observation["x"])


def test_what_has_no_snapshots_is_stepped_but_keeps_its_statistics_and_its_episode(tmp_path):
    source = Cart()
    source.lock = threading.Lock()
    env = wrappers.NormalizeObservationWrapper(source)
    report = envkit.check(env, steps=20)
    assert report.ok and "cannot be put back" in report.notes[-1]
    assert env.statistics.moments["x"].weight < 1
    with pytest.raises(envkit.UnsupportedError, match="Give a function that makes one"):
        envkit.check(recording.EpisodeRecorder(source, tmp_path), steps=20)


def test_the_function_and_the_command_check_the_same_stack(capsys):
    class Wild(Cart):
        def step(self, action):
            assert action is None or action < 10
            return super().step(action)

        def action_spec(self):
            return specs.BoundedArray((), float, -1, 20)

    envkit.register_suite("wild", lambda task, seed: Wild(seed))
    assert main(["check", "wild:a", "--steps", "30", "--json"]) == 1
    report = envkit.check("wild:a", steps=30)
    assert json.loads(capsys.readouterr().out) == json.loads(report.to_json())
