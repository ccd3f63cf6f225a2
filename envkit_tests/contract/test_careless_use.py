"""Every wrapper, over sources and beside users that do careless things."""

import collections
import contextlib
import copy
import itertools
import sys

import numpy as np
import pytest
import tree

import envkit
from envkit import recording, specs, wrappers
from envkit.testing import fakes
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.contract.test_each_wrapper import OVER_A_DM_ENV, each, make
from envkit_tests.sources import Foreign
from envkit_tests.trajectories import assert_same, rollout

WITH_EPISODES = [case for case in all_cases() if case.wrapper is not wrappers.EnvironmentWrapper]
LAYERS = [
    case
    for case in OVER_A_DM_ENV
    if case in WITH_EPISODES and not issubclass(case.wrapper, wrappers.PixelObservationWrapper)
]


class Raw(Foreign):
    """Stands for a source with no bridge."""

    def __getattr__(self, name):
        return getattr(self.__dict__["_env"], name)

    def reward_spec(self):
        return self._env.reward_spec()

    def discount_spec(self):
        return self._env.discount_spec()

    def close(self):
        self._env.close()


class Reusing(Raw):
    """Writes every value and info entry over the last."""

    def __init__(self, env):
        super().__init__(env)
        self.buffers = {}

    def _into_buffers(self, name, value):
        def write(path, leaf):
            buffer = self.buffers.setdefault((name, path), np.array(leaf))
            buffer[...] = leaf
            return buffer

        return None if value is None else tree.map_structure_with_path(write, value)

    def _reused(self, timestep):
        self.info = self._into_buffers("info", self._env.get_info())
        fields = ("reward", "discount", "observation")
        return timestep._replace(**{f: self._into_buffers(f, getattr(timestep, f)) for f in fields})

    def reset(self):
        return self._reused(self._env.reset())

    def step(self, action):
        return self._reused(self._env.step(action))

    def get_info(self):
        return self.info


@each(LAYERS)
def test_a_source_may_reuse_its_buffers(case):
    with make(case) as env:
        expected = rollout(env, 25)
    with case.build(source := Reusing(case.source())) as env:
        rng, found = np.random.default_rng(0), []
        for _ in range(25):
            timestep = env.step(specs.sample(env.action_spec(), rng))
            found.append(copy.deepcopy(timestep))
            for leaf, buffer in itertools.product(tree.flatten(timestep), source.buffers.values()):
                # Only a leaf that no layer has touched passes through.
                assert leaf is buffer or not np.shares_memory(leaf, buffer)
            for leaf, buffer in itertools.product(
                tree.flatten(env.get_info()), source.buffers.values()
            ):
                assert not np.shares_memory(leaf, buffer)
    assert_same(found, expected)


class Failing(Raw):
    """Raises `error` from its next step, once that is set."""

    error = None

    def step(self, action):
        error, self.error = self.error, None
        if error is not None:
            raise error
        return self._env.step(action)


def refusal():
    return envkit.SpecError("is not legal now").within("Source", "action")


@each(LAYERS)
@pytest.mark.parametrize("error", [refusal, ValueError])
def test_an_action_that_was_not_taken_leaves_no_trace(case, error):
    with make(case) as env:
        expected = [env.reset(), *rollout(env, 20)]
    with case.build(source := Failing(case.source())) as env:
        found, source.error = [env.reset()], error()
        with pytest.raises(ValueError):
            rollout(env, 1, seed=7)
        if error is ValueError and isinstance(env, recording.EpisodeRecorder):
            assert env.step(None).first()  # It cannot know that no row is missing.
            return
        assert_same([*found, *rollout(env, 20)], expected)


@contextlib.contextmanager
def interrupting(call):
    """Raises KeyboardInterrupt as the `call`-th Python function is entered."""
    count = itertools.count()

    def trace(frame, event, argument):
        if frame.f_globals.get("__name__", "").startswith("envkit.") and next(count) == call:
            raise KeyboardInterrupt

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


@each(WITH_EPISODES)
def test_ctrl_c_anywhere_in_a_step_ends_the_episode(case):
    with make(case) as env:
        action = specs.default_value(env.action_spec())
        action = [action] if case.wrapper is wrappers.OpenSpielWrapper else action
        for call in (1, 2, 3, 5, 8, 13, 21, 34):
            env.reset()
            try:
                with interrupting(call):
                    env.step(action)
            except KeyboardInterrupt:
                assert env.step(None).first()
            else:
                assert call > 1


Pair = collections.namedtuple("Pair", "a b")
Swapped = collections.namedtuple("Pair", "b a")


class Swapping(Raw):
    def _swapped(self, timestep):
        return timestep._replace(observation=Swapped(**timestep.observation._asdict()))

    def reset(self):
        return self._swapped(self._env.reset())

    def step(self, action):
        return self._swapped(self._env.step(action))


def by_name(value):
    return tree.traverse(
        lambda x: x._asdict() if hasattr(x, "_asdict") else None, value, top_down=False
    )


@each([case for case in LAYERS if case.general and case.wrapper is not wrappers.ValidatingWrapper])
def test_namedtuples_are_matched_by_name(case):
    pair = Pair(
        specs.BoundedArray((4, 4, 3), np.uint8, 0, 255), specs.BoundedArray((2,), float, 5, 6)
    )

    def source():
        spec = specs.make_environment_spec(case.source())
        return fakes.RandomEnvironment(spec._replace(observations=pair), 7)

    try:
        expected = rollout(case.build(source()), 10)
    except envkit.SpecError:
        assert case.wrapper is wrappers.RenameObservationWrapper
        return
    assert_same(by_name(rollout(case.build(Swapping(source())), 10)), by_name(expected))


@each([case for case in LAYERS if case.general])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32])
def test_an_unbounded_integer_gains_no_bound(case, dtype):
    def wide(shape):
        return specs.BoundedArray(shape, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)

    spec = specs.make_environment_spec(case.source())
    observations = (
        {**spec.observations, "wide": wide((2,))}
        if isinstance(spec.observations, dict)
        else wide((2,))
    )
    env = case.build(
        fakes.RandomEnvironment(spec._replace(observations=observations, rewards=wide(())))
    )
    for leaf in tree.flatten([env.observation_spec(), env.reward_spec()]):
        high = np.asarray(getattr(leaf, "maximum", 0), float)
        is_open = np.isinf(high) if leaf.dtype.kind in "fb" else high == np.iinfo(leaf.dtype).max
        assert (is_open | (high < 1e6)).all(), leaf
