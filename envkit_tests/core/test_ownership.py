"""A layer's hooks, records, arguments and spec containers are its own."""

import copy
import pickle
from collections.abc import Mapping

import dm_env
import gymnasium
import numpy as np
import pytest

import envkit
from envkit import recording, specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Echo, Sloppy
from envkit_tests.trajectories import assert_same, rollout

HOOKS = ["_on_first", "_on_step", "_on_reseed", "_step_source", "_reset_source"]


@pytest.mark.parametrize("hook", [*HOOKS, "_set_specs", "_generator"])
def test_a_hook_is_never_forwarded(hook):
    inner = envkit.load("gym:CartPole-v1")
    assert callable(getattr(inner, hook))
    with pytest.raises(AttributeError, match=f"{hook}.*EpisodeWrapper"):
        getattr(wrappers.EnvironmentWrapper(inner), hook)


def test_a_sources_private_attributes_are_still_forwarded():
    assert wrappers.StepLimitWrapper(envkit.load("gym:CartPole-v1"))._max_episode_steps == 500


def test_a_wrappers_own_attribute_names_mean_nothing_to_envkit(tmp_path):
    @envkit.config.register_wrapper
    class Mine(wrappers.EpisodeWrapper):
        def __init__(self, environment, size):
            super().__init__(environment)
            for name in ("arguments", "origin", "stream", "used", "reseeded", "is_bridge"):
                setattr(self, f"_{name}", "mine")

    env = wrappers.ActionNoiseWrapper(Mine(envkit.load("gym:Pendulum-v1", seed=0), 3), 0.1, seed=0)
    assert envkit.to_config(env)["wrappers"][0] == {"name": "Mine", "kwargs": {"size": 3}}
    with recording.EpisodeRecorder(env, tmp_path) as recorder:
        seen = rollout(recorder, 5)
    plain = wrappers.ActionNoiseWrapper(envkit.load("gym:Pendulum-v1", seed=0), 0.1, seed=0)
    assert_same(seen, rollout(plain, 5))
    assert recording.find_divergence(tmp_path) is None


def test_a_batchs_subclass_may_keep_its_observations_under_any_name():
    class Sums(envkit.batch.BatchEnvironment):
        def __init__(self):
            number = specs.Array((), float)
            super().__init__(specs.EnvironmentSpec(number, number, number, number), 2)
            self._observations = self._actions = self._rewards = self._discounts = np.zeros(2)

        def _reset(self, members):
            return self._observations[members]

        def _step(self, actions, restart):
            self._observations = self._observations + actions
            return dm_env.TimeStep([1, 1], actions, [1, 1], self._observations)

    batch = Sums().wrap(wrappers.FrameStackingWrapper, 2)
    batch.reset()
    assert batch.step([1, 2]).observation.tolist() == [[0, 1], [0, 2]]


def recorded(folder):
    with recording.EpisodeRecorder(fakes.CountingEnvironment(2), folder) as env:
        rollout(env, 3)
    episodes = recording.load_episodes(folder)
    return lambda: episodes.spec.observations


@pytest.mark.parametrize(
    "holder",
    [
        lambda _: fakes.CountingEnvironment().observation_spec,
        lambda _: wrappers.DmEnvWrapper(fakes.CountingEnvironment()).observation_spec,
        lambda _: wrappers.SinglePrecisionWrapper(fakes.CountingEnvironment()).observation_spec,
        lambda _: envkit.batch.make(fakes.CountingEnvironment, 2).observation_spec,
        recorded,
    ],
)
def test_a_spec_that_is_handed_out_is_the_callers(holder, tmp_path):
    spec = holder(tmp_path)
    spec().clear()
    assert sorted(spec()) == ["episode", "step"]


def test_a_spec_that_is_handed_in_is_copied():
    observations = {"a": {"b": specs.Array((), float)}}
    spec = envkit.make_environment_spec(fakes.CountingEnvironment())
    fake = fakes.Environment(spec._replace(observations=observations))
    flatten = transforms.Flatten(observations)
    mapped = wrappers.MapObservationWrapper(fake, copy.copy, observations)
    observations["a"].clear()
    mapped.transforms.observations.spec["a"].clear()
    for kept in (fake.observation_spec(), flatten.source_spec, mapped.observation_spec()):
        assert list(kept["a"]) == ["b"]


def test_a_config_has_the_arguments_as_they_were():
    rows, actions = ["SF", "FG"], [np.array(1)]
    env = wrappers.StartActionsWrapper(envkit.load("gym:FrozenLake-v1", desc=rows), actions)
    rows.append("HH")
    actions[0][...] = 2
    actions.append(3)
    config = envkit.to_config(env)
    assert config["kwargs"] == {"desc": ["SF", "FG"]}
    assert config["wrappers"][0]["kwargs"] == {"actions": [{"$array": [1, "int64"]}]}


def test_reset_options_are_copied_in_and_out():
    class Pops(Echo):
        def reset(self, *, seed=None, options=None):
            return options["starts"].pop(), {}

    starts = [1, 2]
    env = wrappers.GymWrapper(Pops(gymnasium.spaces.Discrete(9)), options={"starts": starts})
    starts.append(3)
    assert [env.reset().observation for _ in range(2)] == [2, 2]


@pytest.mark.parametrize("keys", [{"step": 0}.keys, lambda: (key for key in ["step"])])
def test_an_argument_that_does_not_pickle_is_not_kept(keys):
    env = wrappers.ConcatObservationWrapper(fakes.CountingEnvironment(), keys())
    assert pickle.loads(pickle.dumps(env)).reset().observation.tolist() == [0]


def test_an_argument_that_holds_itself_is_named():
    @envkit.config.register_wrapper
    class Graph(wrappers.EpisodeWrapper):
        def __init__(self, environment, nodes):
            super().__init__(environment)

    nodes = []
    nodes += [nodes, nodes]
    with pytest.raises(envkit.UnsupportedError, match="'nodes' holds a list"):
        envkit.to_config(Graph(envkit.load("gym:CartPole-v1"), nodes))


def test_a_transforms_subclass_has_its_own_apply_called():
    class Halved(transforms.Scale):
        def apply(self, value, lead):
            return super().apply(value, lead) / 2

    env = wrappers.TransformWrapper(fakes.CountingEnvironment(), reward=lambda s: Halved(s, 6))
    assert [timestep.reward for timestep in rollout(env, 3)] == [None, 3, 6]


def test_a_wrapper_that_only_forwards_copies_the_spec_of_a_raw_source():
    source = Sloppy({"a": specs.Array((), float)}, dict)
    wrappers.EnvironmentWrapper(source).observation_spec().clear()
    assert list(source.observation_spec()) == ["a"]


def test_huge_and_lazy_arguments_are_left_alone():
    class Lazy(dict):
        def items(self):
            raise KeyError("not filled in yet")

    class Mine(wrappers.EpisodeWrapper):
        def __init__(self, environment, options, data):
            super().__init__(environment)

    env = Mine(fakes.CountingEnvironment(), Lazy(a=1), np.zeros(10**6))
    assert len(pickle.dumps(vars(env))) < 10**5


def test_a_huge_mapping_is_not_read():
    class Levels(Mapping):
        def __getitem__(self, key):
            read.append(key)

        def __iter__(self):
            return iter(range(len(self)))

        def __len__(self):
            return 200_000

    read = []
    envkit.register_suite("levels", lambda task, seed, levels: fakes.CountingEnvironment())
    envkit.load("levels:a", levels=[Levels(), Levels().values()])
    assert len(read) == 0
