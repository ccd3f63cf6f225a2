"""What a snapshot leaves out, and which stacks it can be restored into."""

import enum
import json
import pickle
import threading

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import models, specs, wrappers
from envkit.testing import fakes, probes
from envkit_tests.trajectories import assert_same, rollout


def pendulum(**arguments):
    return envkit.load("gym:Pendulum-v1", **{"seed": 0, **arguments})


class Locked(wrappers.EpisodeWrapper):
    def __init__(self, environment):
        super().__init__(environment)
        self.lock, self.steps = threading.Lock(), [0]

    def _on_step(self, timestep):
        self.steps[0] += 1
        return timestep


def test_an_attribute_that_cannot_be_copied_is_named_with_the_fix():
    with pytest.raises(envkit.UnsupportedError, match=r"Locked.*'lock'.*_unsaved = \{'lock'\}"):
        Locked(pendulum()).snapshot()


def test_unsaved_attributes_stay_as_they_are_in_subclasses_too(tmp_path):
    class Careful(Locked):
        _unsaved = {"lock"}

    class Logs(Careful):
        _unsaved = {"file"}

    env = Logs(pendulum())
    lock, snapshot = env.lock, env.snapshot()
    with (tmp_path / "log").open("w") as env.file:
        rollout(env, 3)
        env.restore(snapshot)
        assert (env.steps, env.lock is lock, env.file.closed) == ([0], True, False)


class AcmeStyle(wrappers.EnvironmentWrapper):
    def __init__(self, environment, limit=3):
        self._environment, self.limit = environment, limit


class Mine(wrappers.EpisodeWrapper):
    def __init__(self, environment, log=(), noise_seed=0, reseed=False):
        super().__init__(environment)


class PassesOn(wrappers.ObservationNoiseWrapper):
    def __init__(self, environment, *args, **kwargs):
        super().__init__(environment, *args, **kwargs)


Count = enum.IntEnum("Count", "ONE TWO")


def simulated(num_frames):
    spec = envkit.make_environment_spec(fakes.ContinuousEnvironment())
    env = models.SimulatedEnvironment(lambda h, a: (h[:, -1], a[:, 0]), spec, num_frames=num_frames)
    env.add_to_initial_stack([1.0])
    return env


def odd_member(limit):
    def member(index):
        return wrappers.StepLimitWrapper(pendulum(), limit if index else 20)

    return envkit.batch.make(member, 2, seed=limit)


def limited_batch(limit):
    return envkit.batch.make("gym:Pendulum-v1", 2, seed=0).wrap(wrappers.StepLimitWrapper, limit)


@pytest.mark.parametrize(
    ("build", "ours", "theirs", "message"),
    [
        (lambda n: wrappers.FrameStackingWrapper(pendulum(), n), 2, 4, "num_frames is 4 there"),
        (lambda p: wrappers.FrameStackingWrapper(pendulum(), padding=p), "zero", "repeat", "padd"),
        (lambda n: wrappers.ActionDelayWrapper(pendulum(), n), 1, 2, "delay"),
        (lambda f: wrappers.MapRewardWrapper(pendulum(), f), np.tanh, np.sign, "function"),
        (lambda n: wrappers.SignRewardWrapper(AcmeStyle(pendulum(), n)), 3, 4, "AcmeStyle.*limit"),
        (lambda g: wrappers.StepLimitWrapper(pendulum(g=g)), 3, 9, "the task"),
        (lambda n: fakes.ContinuousEnvironment(observation_dim=n), 2, 3, "observation spec"),
        (lambda n: wrappers.StepLimitWrapper(fakes.CountingEnvironment(n)), 5, 9, "episode_length"),
        (lambda n: probes.MemoryProbe(n), 2, 3, "length"),
        (lambda g: wrappers.GymWrapper(gymnasium.make("Pendulum-v1", g=g), seed=0), 3, 9, "task"),
        (lambda n: wrappers.FrameStackingWrapper(pendulum(), n), Count.TWO, 1, "num_frames"),
        (lambda log: Mine(pendulum(), log), [1, 2], [1, 3, 4], "log"),
        (lambda log: Mine(pendulum(), log), (1,), (1, 2), "log"),
        (lambda switch: Mine(pendulum(), reseed=switch), True, False, "reseed"),
        (lambda std: PassesOn(pendulum(), std, seed=0), 0.1, 0.2, "std"),
        (odd_member, 5, 9, "step_limit"),
        (limited_batch, 5, 9, "step_limit"),
        (simulated, 2, 3, "num_frames"),
    ],
)
def test_a_snapshot_of_another_build_is_refused_and_changes_nothing(build, ours, theirs, message):
    def steps(env):
        action = specs.default_value(getattr(env, "batched_spec", lambda: spec)().actions)
        return [env.step(action) for _ in range(7)]

    env, twin, other = build(ours), build(ours), build(theirs)
    spec = envkit.make_environment_spec(env)
    steps(env), steps(twin), other.reset()
    with pytest.raises(ValueError, match=f"(?=.*built differently).*{message}"):
        env.restore(other.snapshot())
    assert_same(steps(env), steps(twin))


def test_seeds_and_the_way_that_arguments_were_written_do_not_count():
    env = wrappers.CastWrapper(pendulum(), np.float16, ("observation", "reward"))
    env = wrappers.FrameStackingWrapper(wrappers.ActionNoiseWrapper(env, 0.1, seed=1), 4)
    config = json.loads(json.dumps(envkit.to_config(env)))
    config["wrappers"][-1] = "frame_stacking"
    twin = envkit.from_config(config, seed=9)
    rollout(env, 3)
    twin.restore(pickle.loads(pickle.dumps(env.snapshot())))
    assert_same(rollout(twin, 5), rollout(env, 5))


def test_a_frozen_normaliser_takes_a_snapshot_of_the_one_that_learns():
    env = wrappers.NormalizeObservationWrapper(pendulum())
    twin = wrappers.NormalizeObservationWrapper(pendulum(), statistics=env.statistics, frozen=True)
    rollout(env, 3)
    twin.restore(env.snapshot())
    assert twin.frozen
    assert twin.unwrapped.state.tolist() == env.unwrapped.state.tolist()


def test_the_same_task_under_another_spelling_takes_the_snapshot():
    env = pendulum()
    rollout(env, 3)
    for twin in (pendulum(g=10.0, render_mode=None), envkit.load("gym:Pendulum")):
        twin.restore(env.snapshot())
        assert twin.unwrapped.state.tolist() == env.unwrapped.state.tolist()


def resized(size):
    return wrappers.ResizeWrapper(fakes.DiscreteEnvironment(obs_shape=(9, 9), obs_dtype="u1"), size)


def control(arguments):
    return envkit.load("control:cartpole:swingup", task_kwargs={"time_limit": 0.03, **arguments})


@pytest.mark.parametrize(
    ("build", "ours", "theirs"),
    [
        (lambda n: wrappers.FrameStackingWrapper(pendulum(), n), Count.TWO, 2),
        (lambda seed: Mine(pendulum(), noise_seed=seed), 1, 2),
        (lambda log: Mine(pendulum(), log), [1], [1, 2]),
        (lambda log: Mine(pendulum(), log), [1], []),
        (lambda f: f(pendulum()), lambda e: PassesOn(e, 0.1), lambda e: PassesOn(e, std=0.1)),
        (lambda k: envkit.load("gym:CartPole", **k), {}, {"max_episode_steps": 500}),
        pytest.param(resized, 8, (8, 8), marks=pytest.mark.extras),
        pytest.param(control, {"random": 1}, {"random": 2}, marks=pytest.mark.extras),
    ],
)
def test_an_equivalent_build_takes_the_snapshot(build, ours, theirs):
    env, twin = build(ours), build(theirs)
    rollout(env, 3)
    twin.restore(pickle.loads(pickle.dumps(env.snapshot())))
    assert_same(rollout(twin, 7), rollout(env, 7))


class Counter:
    calls = 0

    def __call__(self, reward):
        self.calls += 1
        return float(self.calls)


def test_a_callable_objects_state_is_saved_and_inferring_its_spec_leaves_it_alone():
    env = wrappers.MapRewardWrapper(fakes.CountingEnvironment(), Counter())
    env.reset()
    assert env.step(0).reward == 1
    snapshot = env.snapshot()
    env.step(0)
    env.restore(snapshot)
    assert env.step(0).reward == 2


class Trainer:
    steps = 0

    def shape(self, reward):
        return reward


class Holder:
    def __init__(self, trainer):
        self.trainer = trainer

    def __call__(self, reward):
        return self.trainer.shape(reward)


def test_a_restore_never_rewinds_or_replaces_an_object_that_has_other_owners():
    trainer = Trainer()
    env = wrappers.MapRewardWrapper(fakes.CountingEnvironment(), trainer.shape)
    snapshot = env.snapshot()
    trainer.steps = 5
    env.restore(snapshot)
    assert trainer.steps == 5
    with pytest.raises(envkit.UnsupportedError, match="a Holder, holds 'trainer'.*_unsaved"):
        wrappers.MapRewardWrapper(env, Holder(trainer)).snapshot()
