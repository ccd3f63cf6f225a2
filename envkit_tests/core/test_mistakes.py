"""A mistake in one's own class, or a call made as for another library, says what to write."""

import dm_env
import numpy as np
import pytest

import envkit
from envkit import models, specs, transforms, wrappers


class Source(dm_env.Environment):
    def observation_spec(self):
        return specs.Array((3,), float)

    def action_spec(self):
        return specs.Array((2,), float)

    def reset(self):
        return dm_env.restart(np.ones(3))

    def step(self, action):
        return dm_env.transition(1.0, np.ones(3))


class Neither(transforms.Transform):
    def __init__(self, spec):
        super().__init__(spec, spec)


class Forward(Neither):
    def apply(self, value, lead):
        return 2 * value


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"observation": Neither}, "observation: Neither has no apply.*def apply"),
        ({"action": Forward}, "action: Forward has no invert.*def invert"),
        ({"reward": lambda spec: transforms.Chain(spec, Forward, Neither)}, "Neither has no apply"),
        ({"reward": lambda reward: 2 * reward}, "MapRewardWrapper"),
        ({"reward": lambda reward: reward}, "MapRewardWrapper"),
        ({"observation": np.tanh}, "MapObservationWrapper"),
        ({"observation": lambda x: x.astype(int)}, "MapObservationWrapper"),
    ],
)
def test_a_transform_that_cannot_run_is_refused_as_the_stack_is_built(parts, message):
    with pytest.raises((envkit.SpecError, TypeError), match=message):
        wrappers.TransformWrapper(Source(), **parts)


def test_a_transform_needs_only_the_way_that_is_used():
    env = wrappers.TransformWrapper(Source(), observation=lambda s: transforms.Chain(s, Forward))
    assert env.reset().observation.tolist() == [2, 2, 2]


class Idle(transforms.Stateful):
    def init(self, batch_shape):
        return np.zeros(batch_shape)


class Swapped(Idle):
    def observe(self, state, timestep):
        return timestep, state


class SwappedAction(Idle):
    def act(self, state, action):
        return action, state


class Scalar(Swapped):
    def init(self, batch_shape):
        return 0.0


@pytest.mark.parametrize(
    ("transform", "message"),
    [(Idle, "Idle: .*neither observe nor act"), (Scalar, r"Scalar: state: .*\*batch_shape")],
)
def test_a_stateful_transform_that_cannot_run_is_refused_as_the_stack_is_built(transform, message):
    with pytest.raises(envkit.SpecError, match=message):
        wrappers.StatefulWrapper(Source(), transform)


@pytest.mark.parametrize("transform", [Swapped, SwappedAction])
def test_a_swapped_pair_is_named(transform):
    env = wrappers.StatefulWrapper(Source(), transform)
    with pytest.raises(envkit.SpecError, match=f"{transform.__name__}: .*Return the state first"):
        env.reset(), env.step([0, 0])


@pytest.mark.parametrize("wrapper", [wrappers.DmEnvWrapper, wrappers.SinglePrecisionWrapper])
@pytest.mark.parametrize(("method", "fix"), [("reset", "restart"), ("step", "transition")])
@pytest.mark.parametrize("result", [None, np.ones(3), (np.ones(3), {})])
def test_a_source_that_returns_no_timestep_is_named(wrapper, method, fix, result):
    env = wrapper(type("Bare", (Source,), {method: lambda *_: result})())
    with pytest.raises(TypeError, match=rf"Bare.*TimeStep from the {method} .*dm_env\.{fix}"):
        env.reset(), env.step([0, 0])


@pytest.mark.parametrize("hook", ["_on_first", "_on_step"])
def test_a_hook_that_returns_nothing_is_named(hook):
    env = type("Mute", (wrappers.EpisodeWrapper,), {hook: lambda *_: None})(Source())
    with pytest.raises(TypeError, match=f"Mute.*{hook}, got NoneType"):
        env.reset(), env.step([0, 0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: envkit.load("gym:CartPole-v1"),
        lambda: envkit.make_environment(Source()),
        lambda: wrappers.EnvironmentWrapper(Source()),
        lambda: models.Simulator(Source()),
        lambda: envkit.batch.make("gym:CartPole-v1", 2, backend="inline"),
        lambda: envkit.batch.make("gym:CartPole-v1", 2, backend="inline").wrap(
            wrappers.FrameStackingWrapper
        ),
    ],
)
def test_a_seed_given_to_reset_is_sent_to_reseed(make):
    with make() as env, pytest.raises(TypeError, match=r"takes no seed\. Call reseed\(seed\)"):
        env.reset(seed=0)


@pytest.mark.parametrize("named", [{}, {"seed": 0}])
def test_a_name_in_two_parts_is_shown_whole(named):
    with pytest.raises(ValueError, match=r"Write load\('gym:Pendulum-v1'\)"):
        envkit.load("gym", "Pendulum-v1", **named)
