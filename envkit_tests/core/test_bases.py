import copy
import dataclasses
import functools
import pickle

import numpy as np
import pytest

import envkit
from envkit import specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Sloppy, field


class CopiesItself(fakes.CountingEnvironment):
    def __deepcopy__(self, memo):
        return pickle.loads(pickle.dumps(self))


def test_acme_style_subclasses_need_no_super_init():
    class Doubles(wrappers.EnvironmentWrapper):
        def __init__(self, environment):
            self._environment = environment

        def step(self, action):
            timestep = self._environment.step(action)
            return timestep._replace(reward=2 * timestep.reward)

    source = fakes.CountingEnvironment()
    env = Doubles(source)
    env.reset()
    env.note = "mine"
    assert (env.step(0).reward, env.actions, env.environment) == (2, [0], source)
    assert not hasattr(source, "note")
    assert not hasattr(env, "nothing")


def test_wrap_all_repr_and_layers():
    limit = functools.partial(wrappers.StepLimitWrapper, step_limit=2)
    env = wrappers.wrap_all(fakes.CountingEnvironment(), [limit, wrappers.SignRewardWrapper])
    assert repr(env) == "SignRewardWrapper(StepLimitWrapper(CountingEnvironment))"
    assert wrappers.layers(env) == [env, env.environment, env.environment.environment]


def test_an_inner_deepcopy_method_does_not_swallow_the_stack():
    env = wrappers.FrameStackingWrapper(wrappers.ConcatObservationWrapper(CopiesItself()), 2)
    field(env, "observation", 2)
    twin = copy.deepcopy(env)
    assert repr(twin) == repr(env)
    assert field(twin, "observation", 2) == field(env, "observation", 2)
    assert len(env.actions) == len(twin.actions) == 3


def test_the_hook_runs_when_the_inner_environment_restarts_by_itself():
    source = fakes.CountingEnvironment(2)
    env = wrappers.FrameStackingWrapper(source, 3)
    env.reset(), env.step(0), source.step(0)
    assert env.step(0).observation["step"].tolist() == [0, 0, 0]


def test_building_a_stack_never_resets_and_a_gymnasium_env_is_refused():
    import gymnasium

    source = fakes.CountingEnvironment()
    env = wrappers.MapObservationWrapper(wrappers.SinglePrecisionWrapper(source), dict)
    assert env.observation_spec()["step"] is env.observation_spec()["step"]
    assert env.reset().observation["episode"] == 0
    with pytest.raises(TypeError, match="GymWrapper"):
        wrappers.SinglePrecisionWrapper(gymnasium.make("CartPole-v1"))


class Noisy(wrappers.EpisodeWrapper):
    def __init__(self, environment, seed=None):
        super().__init__(environment)
        self.source = wrappers.layers(environment)[-1]
        self._on_reseed(seed)

    def _on_reseed(self, seed):
        self._rng = self._generator(seed)

    def _on_step(self, timestep):
        self.noise = self._rng.random()
        return timestep._replace(reward=timestep.reward + self.noise)


def test_a_users_wrapper_gets_seeds_and_snapshots_for_free():
    source = fakes.CountingEnvironment()
    env = Noisy(Noisy(source, seed=1), seed=1)
    expected = field(env, "reward", 4)
    assert env.noise != env.environment.noise
    env.reseed(1), env.reset()
    snapshot = env.snapshot()
    assert field(env, "reward", 3) == expected[1:]
    env.restore(snapshot)
    assert field(env, "reward", 3) == expected[1:]
    assert env.source is source


def test_what_cannot_be_reseeded_or_saved_is_refused_by_name():
    env = wrappers.StepLimitWrapper(Sloppy(specs.Array((), float), float))
    with pytest.raises(envkit.UnsupportedError, match="Sloppy cannot reseed"):
        env.reseed(0)
    with pytest.raises(envkit.UnsupportedError, match="Sloppy cannot snapshot"):
        env.snapshot()
    with pytest.raises(ValueError, match="cannot restore a snapshot of CountingEnvironment"):
        env.restore(fakes.CountingEnvironment().snapshot())
    assert env.get_info() == {}


def test_the_dm_env_bridge_casts_copies_and_restarts():
    buffer = np.zeros(2)

    def observe(step):
        buffer[:] = step
        return [buffer, step]

    spec = (specs.Array((2,), float), specs.Array((), np.float32))
    env = wrappers.DmEnvWrapper(Sloppy(spec, observe, reward=np.ones(1, int)))
    first, second = env.step(None), env.step(1)
    assert (first.first(), first.observation[0].tolist()) == (True, [0, 0])
    specs.validate((spec, env.reward_spec()), (second.observation, second.reward))


def test_stack_transforms_passes_over_limits_and_refuses_state():
    inner = wrappers.FrameStackingWrapper(fakes.CountingEnvironment(), 2)
    env = wrappers.StepLimitWrapper(wrappers.ConcatObservationWrapper(inner), 5)
    with pytest.raises(envkit.UnsupportedError, match="FrameStackingWrapper is not a stateless"):
        wrappers.stack_transforms(env)
    taken = wrappers.stack_transforms(env, above=inner).observations
    assert taken({"step": [[3, 4]], "episode": [[1, 2]]}).tolist() == [[1, 2, 3, 4]]
    assert taken.inverse([1, 2, 3, 4])["step"].tolist() == [3, 4]


def test_a_transform_for_another_spec_is_refused():
    with pytest.raises(ValueError, match="TransformWrapper: reward: Sign was built for another"):
        wrappers.TransformWrapper(
            fakes.CountingEnvironment(), reward=transforms.Sign(specs.Array((2,), float))
        )


@pytest.mark.parametrize(
    ("wrapper", "arguments"),
    [
        (wrappers.FrameStackingWrapper, {"num_frames": 10**9}),
        (wrappers.FrameStackingWrapper, {"num_frames": 0}),
        (wrappers.FrameStackingWrapper, {"num_frames": 2.5}),
        (wrappers.FrameStackingWrapper, {"padding": "zeros"}),
        (wrappers.FrameStackingWrapper, {"axis": 1}),
        (wrappers.StepLimitWrapper, {"step_limit": -1}),
        (wrappers.StepLimitWrapper, {"step_limit": float("nan")}),
        (wrappers.StepLimitWrapper, {"step_limit": "10"}),
        (wrappers.ActionRepeatWrapper, {"num_repeats": 0}),
        (wrappers.ActionRepeatWrapper, {"num_repeats": 10**12}),
        (wrappers.ActionRepeatWrapper, {"num_repeats": True}),
        (wrappers.DelayedRewardWrapper, {"accumulation_period": 0}),
        (wrappers.NoopStartsWrapper, {"noop_max": -1}),
        (wrappers.NoopStartsWrapper, {"seed": -1}),
        (wrappers.ScaleRewardWrapper, {"scale": float("inf")}),
        (wrappers.ClipRewardWrapper, {"maximum": -2}),
        (wrappers.DiscretizeActionWrapper, {"bins": 1}),
        (wrappers.SquashActionWrapper, {"method": "sigmoid"}),
        (wrappers.NormalizeRewardWrapper, {"discount_factor": 2}),
    ],
)
def test_absurd_arguments_are_refused_at_once(wrapper, arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        wrapper(fakes.CountingEnvironment(), **arguments)


class SetsInside(wrappers.EnvironmentWrapper):
    def __init__(self, environment):
        object.__setattr__(self, "_environment", environment)

    def __setattr__(self, name, value):
        setattr(self._environment, name, value)


@dataclasses.dataclass(frozen=True)
class Frozen(wrappers.EnvironmentWrapper):
    _environment: object


class OwnNew(wrappers.EpisodeWrapper):
    def __new__(cls, *args):
        return object.__new__(cls)


class OwnDict(wrappers.EnvironmentWrapper):
    def __init__(self, environment):
        self.__dict__ = {"_environment": environment}


@pytest.mark.parametrize("kind", [SetsInside, Frozen, OwnNew, OwnDict])
def test_subclasses_may_take_over_their_making_and_their_attributes(kind):
    env = kind(fakes.CountingEnvironment())
    env.reset()
    snapshot = env.snapshot()
    assert [env.step(0).reward for _ in range(2)] == [1, 2]
    env.restore(snapshot)
    assert env.step(0).reward == 1
