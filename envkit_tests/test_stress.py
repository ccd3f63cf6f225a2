"""Long runs, wide and empty specs, and NaN."""

import gc
import sys

import dm_env
import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray
from envkit.specs.environment import with_default_rewards
from envkit.testing import fakes
from envkit_tests.contract.cases_general import CASES
from envkit_tests.contract.test_random_stacks import GENERAL, stacked
from envkit_tests.sources import Sloppy

BOX = BoundedArray((2,), float, -2, 3)


class Cycle(Sloppy):
    def step(self, action):
        self.steps += 1
        return (dm_env.truncation if self.steps == 1000 else dm_env.transition)(1.0, self.observe)

    def reset(self):
        self.steps = 0
        return dm_env.restart(self.observe)


def deep(source):
    env = wrappers.FrameStackingWrapper(wrappers.ConcatObservationWrapper(source), 3)
    env = wrappers.StepLimitWrapper(wrappers.CanonicalSpecWrapper(env, clip=True), 70)
    return wrappers.SinglePrecisionWrapper(wrappers.EpisodeStatisticsWrapper(env, history=5))


@pytest.mark.slow
def test_over_a_thousand_episodes_memory_is_flat():
    source = Cycle({"a": Array((3,), float)}, {"a": np.ones(3)}, action_spec=BOX)
    env, action, blocks = deep(wrappers.DmEnvWrapper(source)), np.zeros(2, np.float32), []
    for _ in range(10):
        for _ in range(10_000):
            env.step(action)
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert env.num_episodes == 10**5 // 71
    # Even one block for each episode would be 1,267.
    assert blocks[-1] - blocks[0] < 300


@pytest.mark.slow
def test_a_thousand_leaves(tmp_path):
    observations = {f"group{i}": {f"leaf{j}": BOX for j in range(40)} for i in range(25)}
    spec = with_default_rewards(observations, BOX)
    env = deep(envkit.recording.EpisodeRecorder(fakes.RandomEnvironment(spec, 2), tmp_path))
    for _ in range(3):
        observation = specs.validate(env.observation_spec(), env.step([0, 0]).observation)
    (episode,) = envkit.recording.load_episodes(tmp_path)
    assert observation.shape == (2000, 3)
    assert observation[:2].T.tolist() == episode["group0/leaf0"].astype("f4").tolist()


@pytest.mark.parametrize(
    "empty", [{}, (), {"a": Array((0,), float), "b": ()}, BOX.replace(shape=(0, 2))], ids=str
)
@pytest.mark.slow
def test_every_wrapper_takes_or_refuses_empty_specs(empty):
    for case in GENERAL:
        env = stacked(fakes.RandomEnvironment(with_default_rewards(empty, empty), 2), [case])
        envkit.testing.assert_conforms(env, steps=5)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_action_passes_on_or_is_refused_and_never_becomes_a_number():
    passed = 0
    # Not the real-world challenges, which replace actions by design.
    for case in (case for case in CASES if case.general):
        source = Sloppy(Array((), float), float, action_spec=BOX)
        env = stacked(source, [case])
        env.reset()
        try:
            env.step(np.full(env.action_spec().shape, np.nan))
        except envkit.SpecError as refusal:
            assert refusal.leaf == "action"
        else:
            assert np.isnan(source.actions[-1]).all(), case.wrapper
            passed += 1
    assert passed > 30
