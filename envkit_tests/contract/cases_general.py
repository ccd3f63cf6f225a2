import copy

import dm_env
import gymnasium
import numpy as np

from envkit import specs, transforms
from envkit import wrappers as w
from envkit.testing import fakes
from envkit_tests.contract.catalogue import Case
from envkit_tests.sources import Smooth

SPEC = specs.EnvironmentSpec(
    observations={
        "b": specs.BoundedArray((2, 3), np.float64, 0.1, 0.7),
        "a": specs.Array((), np.float64),
        "c": {"n": specs.DiscreteArray(4, np.int64)},
    },
    actions={
        "a": specs.BoundedArray((2,), np.float64, [-0.1, 2], [0.1, 5]),
        "b": specs.DiscreteArray(3, np.int64),
    },
    rewards=specs.BoundedArray((), np.float64, -0.3, 2.0),
    discounts=specs.BoundedArray((), np.float64, 0, 1),
)


def mixed():
    return fakes.RandomEnvironment(SPEC, 7)


def continuous():
    return fakes.RandomEnvironment(SPEC._replace(actions={"a": SPEC.actions["a"]}), 7)


def listed():
    lists = {name: [spec, spec] for name, spec in SPEC._asdict().items() if name != "discounts"}
    return fakes.RandomEnvironment(SPEC._replace(**lists), 7)


def with_info():
    script = [dm_env.restart(0.0), dm_env.transition(0, 1.0), dm_env.termination(3, 2.0)]
    return fakes.ScriptedEnvironment(script, infos=[{}, {"success": False}, {"success": True}])


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=9)


def noop_starts(env):
    return w.NoopStartsWrapper(env, specs.default_value(env.action_spec()), noop_max=3, seed=0)


def case(wrapper, *args, source=mixed, general=True, **kwargs):
    return Case(wrapper, lambda env: wrapper(env, *args, **kwargs), source, general=general)


CASES = [
    case(w.ActionRepeatWrapper, 3),
    case(w.CanonicalSpecWrapper),
    case(w.CanonicalSpecWrapper, clip=True),
    case(w.CastWrapper, "float16", ("observation", "reward", "discount")),
    case(w.CastWrapper, {"float64": "float16", "int64": "uint8"}, "action"),
    case(w.ClipRewardWrapper, -0.1, 0.3),
    case(w.ConcatActionWrapper, source=continuous),
    case(w.ConcatObservationWrapper),
    case(w.ConcatObservationWrapper, ["b", "a"]),
    case(w.DelayedRewardWrapper, 3),
    case(w.DelayedRewardWrapper, None),
    case(w.DiscretizeActionWrapper, 3),
    case(w.DiscretizeActionWrapper, 4, joint=False),
    case(w.DmEnvWrapper),
    case(w.StatefulWrapper, Smooth, rate=0.25),
    case(w.EnvironmentWrapper),
    case(w.EpisodeStatisticsWrapper),
    case(w.EpisodeWrapper),
    case(w.ExpandScalarObservationShapesWrapper),
    case(w.FilterObservationWrapper, ["a"]),
    case(w.FlattenActionWrapper),
    case(w.FlattenObservationWrapper),
    case(w.FrameStackingWrapper, 3),
    case(w.FrameStackingWrapper, 2, flatten=True, padding="repeat"),
    case(w.FrameStackingWrapper, 2, flatten=True, axis=0),
    Case(w.GymWrapper, lambda env: w.GymWrapper(env, seed=0), cartpole, general=False),
    case(w.InfoObservationWrapper, ["success"], source=with_info, general=False),
    case(w.MapActionWrapper, copy.copy),
    case(w.MapObservationWrapper, copy.copy),
    case(w.MapRewardWrapper, np.tanh),
    case(w.MultiagentDictKeyWrapper, source=listed),
    Case(w.NoopStartsWrapper, noop_starts, mixed),
    case(w.NormalizeObservationWrapper, clip=5),
    case(w.NormalizeRewardWrapper),
    case(w.ObservationActionRewardWrapper),
    case(w.OneHotActionWrapper),
    case(w.OneHotActionWrapper, strict=False),
    case(w.RenameObservationWrapper, {"a": "z"}),
    case(w.RewardObservationWrapper),
    case(w.ScaleObservationWrapper),
    case(w.ScaleRewardWrapper, -0.3),
    case(w.SelectActionWrapper, "a"),
    case(w.SignRewardWrapper),
    case(w.SinglePrecisionWrapper),
    case(w.SparseRewardWrapper, source=with_info, general=False),
    case(w.SquashActionWrapper, "clip"),
    case(w.SquashActionWrapper, "tanh"),
    case(w.StepLimitWrapper, 2.5),
    case(w.ThresholdRewardWrapper, 0.5),
    case(w.TransformWrapper, observation=transforms.Flatten, reward=transforms.Sign),
    case(w.ValidatingWrapper),
]
