import json
import sys

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import from_config, specs, wrappers
from envkit.config import register_wrapper, to_config
from envkit.config.wrapper_names import name_of
from envkit.core.record import arguments_of
from envkit.testing import fakes
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.trajectories import assert_same, rollout

PENDULUM = "gym:Pendulum-v1"


def config(*entries, **top):
    return {"environment": PENDULUM, "wrappers": list(entries), **top}


class Shift(wrappers.EpisodeWrapper):
    def __init__(self, env, by=(0, 0)):
        super().__init__(env)
        self.by = by


def test_a_config_equals_the_stack_built_by_hand():
    entries = ({"name": "frame-stacking", "kwargs": {"num_frames": 2}}, "SinglePrecision")
    built = from_config(config(*entries, seed=3, kwargs={"g": 2.0}))
    by_hand = wrappers.FrameStackingWrapper(envkit.load(PENDULUM, seed=3, g=2.0), 2)
    assert_same(rollout(built, 5), rollout(wrappers.SinglePrecisionWrapper(by_hand), 5))


def test_a_list_wraps_the_environment_that_is_passed():
    env = from_config(
        [{"name": "step_limit", "kwargs": {"step_limit": 1}}], fakes.CountingEnvironment()
    )
    assert [env.step(0).step_type.name for _ in range(2)] == ["FIRST", "LAST"]
    with pytest.raises(ValueError, match="only wrappers and a seed"):
        from_config(config(), env)


def test_the_seed_reaches_wrappers_and_the_callers_seed_replaces_all():
    noise = {"name": "observation_noise", "kwargs": {"std": 1}}
    own = {"name": "observation_noise", "kwargs": {"std": 1, "seed": 9}}
    by_hand = wrappers.ObservationNoiseWrapper(envkit.load(PENDULUM, seed=4), 1, seed=4)
    expected = rollout(by_hand, 3)
    assert_same(rollout(from_config(config(noise, seed=4)), 3), expected)
    assert_same(rollout(from_config(config(own, seed=1), seed=4), 3), expected)
    assert to_config(from_config(config(own, seed=4)))["wrappers"][0]["kwargs"]["seed"] == 9


def test_an_unseeded_wrapper_stays_unseeded():
    env = wrappers.ObservationNoiseWrapper(envkit.load(PENDULUM, seed=4), 1)
    assert to_config(env)["wrappers"][0]["kwargs"] == {"std": 1, "seed": None}


@pytest.mark.parametrize(
    "case", [c for c in all_cases() if c.general and not c.extras], ids=lambda c: c.wrapper.__name__
)
def test_every_general_wrapper_is_rebuilt_exactly_or_refused_by_name(case):
    envkit.register_suite("case", lambda task, seed: case.source())
    env = case.build(envkit.load("case:source"))
    if "Opaque" in repr(arguments_of(env)) or name_of(type(env)) is None:
        with pytest.raises(envkit.UnsupportedError, match=type(env).__name__):
            to_config(env)
        return
    written = json.loads(json.dumps(to_config(env)))
    twin = from_config(written)
    assert to_config(twin) == written
    assert_same(rollout(twin, 9), rollout(env, 9))


def test_values_that_json_lacks_come_back_as_they_were():
    register_wrapper(Shift)
    by = (np.float32([1, 2]), {3: [(4,)]}, specs.BoundedArray((), float, 0, np.inf), {"$spec": 1})
    written = json.loads(json.dumps(to_config(Shift(env=envkit.load(PENDULUM), by=by))))
    found = from_config(written).by
    assert_same(found[:2], by[:2])
    assert found[2:] == by[2:]


def test_what_cannot_be_written_is_named():
    with pytest.raises(envkit.UnsupportedError, match="Shift .* not registered"):
        to_config(Shift(envkit.load(PENDULUM)))
    with pytest.raises(envkit.UnsupportedError, match="GymWrapper .* envkit.load"):
        to_config(wrappers.GymWrapper(gymnasium.make("CartPole-v1")))

    @register_wrapper
    class Plain(wrappers.EnvironmentWrapper):
        def __init__(self, environment, size):
            super().__init__(environment)

    with pytest.raises(envkit.UnsupportedError, match="Plain .* not kept"):
        to_config(Plain(envkit.load(PENDULUM), 3))


def test_a_taken_name_needs_replace():
    with pytest.raises(ValueError, match="taken by StepLimitWrapper"):
        register_wrapper(Shift, "step_limit")
    register_wrapper(Shift, "step_limit", replace=True)
    assert type(from_config(config("StepLimitWrapper"))) is Shift


def test_a_config_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "my_tasks.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="imports nothing"):
        from_config({"environment": "gym:my_tasks:Task-v0"})
    with pytest.raises(ValueError, match="no wrapper 'my_tasks.Wrapper'"):
        from_config(config("my_tasks.Wrapper"))
    assert "my_tasks" not in sys.modules


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "environment: gym:CartPole-v1"),
        (config(seed="a"), "at seed: .*whole number"),
        (config(kwargs={"seed": 1}), "beside 'environment'"),
        ({"environment": PENDULUM, "wrappers": "concat"}, "must be a list"),
        (config(None), "at wrappers/0: Expected the keys name, kwargs"),
        (config("scale_reward"), "needs 'scale'"),
        (config({"name": "step_limit", "step_limit": 3}), "under 'kwargs'"),
        (config({"name": "canonical_spec", "kwargs": {"clip": "nein"}}), "True or False"),
        (config({"name": "frame_stacking", "kwargs": {"num_frames": 1e9}}), "num_frames must"),
        (config(kwargs={"g": [0] * 30_000}), "over 20000 values"),
    ],
)
def test_mistakes_are_explained(data, message):
    with pytest.raises(ValueError, match=message):
        from_config(data)


def test_a_mapping_that_holds_itself_is_refused():
    data = config()
    data["kwargs"] = data
    with pytest.raises(ValueError, match="holds itself"):
        from_config(data)
