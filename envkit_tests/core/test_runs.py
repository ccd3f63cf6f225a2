"""Adjacent layers step as one chain, and each stays a layer of its own."""

import dm_env
import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit.testing import fakes
from envkit_tests.sources import field
from envkit_tests.trajectories import assert_same, rollout

LAYERS = [
    wrappers.CanonicalSpecWrapper,
    lambda env: wrappers.ActionNoiseWrapper(env, 0.3, seed=1),
    lambda env: wrappers.ActionDelayWrapper(env, 2),
    lambda env: wrappers.StepLimitWrapper(env, 7),
    wrappers.NormalizeObservationWrapper,
    wrappers.EpisodeStatisticsWrapper,
    lambda env: wrappers.FrameStackingWrapper(env, 3),
    wrappers.ObservationActionRewardWrapper,
    wrappers.SinglePrecisionWrapper,
]


def pendulum():
    return envkit.load("gym:Pendulum-v1", seed=0)


def test_layers_give_the_same_values_together_and_apart():
    apart = [each for layer in LAYERS for each in (layer, wrappers.EnvironmentWrapper)]
    assert_same(*(rollout(wrappers.wrap_all(pendulum(), x), 30) for x in (LAYERS, apart)))


def test_an_inner_layer_can_be_stepped_alone_between_the_outer_ones_steps():
    inner = wrappers.StepLimitWrapper(fakes.CountingEnvironment(), 4)
    outer = wrappers.ScaleRewardWrapper(inner, 10)
    steps = [env.step(0) for env in (outer, outer, inner, outer, inner, outer)]
    assert [step.reward for step in steps] == [None, 10, 2, 30, 4, None]
    assert [step.step_type for step in steps] == [0, 1, 1, 1, 2, 0]


def test_a_step_that_is_patched_on_an_inner_layer_is_called_from_the_next_reset():
    inner = wrappers.ScaleRewardWrapper(fakes.CountingEnvironment(), 2)
    outer = wrappers.ScaleRewardWrapper(inner, 10)
    assert field(outer, "reward", 2) == [None, 20]
    step = inner.step
    inner.step = lambda action: step(action)._replace(reward=7.0)
    outer.reset()
    assert outer.step(0).reward == 70


def test_acmes_hook_called_by_hand_applies_its_own_layer_alone():
    inner = wrappers.ScaleRewardWrapper(fakes.CountingEnvironment(), 2)
    outer = wrappers.SinglePrecisionWrapper(inner)
    outer.reset()
    assert outer._convert_timestep(inner.step(0)).reward == 2
    assert outer.step(0).reward == 4


def test_a_setting_that_is_refused_stays_as_it_was():
    env = wrappers.StepLimitWrapper(fakes.CountingEnvironment(), 2)
    with pytest.raises(ValueError, match="step_limit must be above 0"):
        env._step_limit = 0
    assert env._step_limit == 2
    assert field(env, "step_type", 3) == [0, 1, 2]


class ReusesItsBuffer(dm_env.Environment):
    def __init__(self):
        self.buffer = np.zeros(2, np.float32)

    def reset(self):
        return dm_env.restart(self.buffer)

    def step(self, action):
        self.buffer += 1
        return dm_env.transition(0.0, self.buffer)

    def observation_spec(self):
        return specs.Array((2,), np.float32)

    def action_spec(self):
        return specs.BoundedArray((1,), np.float32, -2, 2)


@pytest.mark.parametrize(
    "layer",
    [
        wrappers.SinglePrecisionWrapper,
        wrappers.CanonicalSpecWrapper,
        wrappers.ConcatObservationWrapper,
        wrappers.FlattenObservationWrapper,
        wrappers.StepLimitWrapper,
        wrappers.ActionRepeatWrapper,
        wrappers.EpisodeWrapper,
    ],
)
def test_the_first_layer_copies_a_buffer_that_its_source_reuses(layer):
    env = layer(ReusesItsBuffer())
    kept = [env.step([0.0]).observation for _ in range(3)]
    assert np.array(kept).tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_setting_that_has_changed_goes_into_files_configs_and_snapshots(tmp_path):
    canonical = wrappers.CanonicalSpecWrapper(pendulum())
    env = wrappers.StepLimitWrapper(canonical, 100)
    canonical._clip, env._step_limit = True, 2
    envkit.Pipeline.of(env).save(tmp_path / "pipeline.json")
    loaded = envkit.Pipeline.load(tmp_path / "pipeline.json")
    assert loaded.act(loaded.init(), [3.0])[1] == 2
    resumed = wrappers.StepLimitWrapper(wrappers.CanonicalSpecWrapper(pendulum()), 100)
    resumed.restore(env.snapshot())
    for twin in (loaded.wrap(pendulum()), envkit.from_config(envkit.to_config(env)), resumed):
        assert [twin.step([0]).step_type for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("wrapper", "name", "rewards"),
    [
        (wrappers.ActionRepeatWrapper, "_num_repeats", [None, 6, 15]),
        (wrappers.DelayedRewardWrapper, "_accumulation_period", [None, 0, 0, 6]),
    ],
)
def test_the_number_of_steps_in_a_sum_can_be_set(wrapper, name, rewards):
    env = wrapper(fakes.CountingEnvironment(), 2)
    setattr(env, name, 3)
    assert env.reward_spec() == wrapper(fakes.CountingEnvironment(), 3).reward_spec()
    assert field(env, "reward", len(rewards)) == rewards
