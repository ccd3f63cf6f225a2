"""The contract, for every wrapper in the catalogue."""

import copy
import pickle
import unittest

import pytest
from dm_env import test_utils

import envkit
from envkit import wrappers
from envkit.core.bridge import Bridge
from envkit.core.stack import undeclared_specs
from envkit.specs.timesteps import plain
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.sources import Extended, Extending
from envkit_tests.trajectories import assert_same, rollout


def each(cases):
    return pytest.mark.parametrize(
        "case",
        [
            pytest.param(case, id=case.wrapper.__name__, marks=[pytest.mark.extras] * case.extras)
            for case in cases
        ],
    )


def make(case):
    return case.build(case.source())


def test_no_public_wrapper_is_left_out():
    packages = [getattr(envkit, name) for name in envkit.__all__]
    exported = [getattr(p, name) for p in packages for name in getattr(p, "__all__", ())]
    public = {
        c for c in exported if isinstance(c, type) and issubclass(c, wrappers.EnvironmentWrapper)
    }
    assert len(public) > 30
    assert public - {case.wrapper for case in all_cases()} == set()


@each(all_cases())
@pytest.mark.usefixtures("no_seed_notes")
def test_check_finds_nothing(case):
    report = envkit.check(lambda: make(case), steps=45)
    assert report.ok, report


@each(all_cases())
def test_dm_envs_own_mixin_passes(case):
    class Test(test_utils.EnvironmentTestMixin, unittest.TestCase):
        def make_object_under_test(self):
            return make(case)

    with make(case) as env:
        if undeclared_specs(env):  # Its specs describe one player, as in Acme.
            assert case.wrapper.__name__ == "OpenSpielWrapper"
            return
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Test).run(result)
    assert (result.testsRun, result.errors, result.failures) == (4, [], [])


@each([case for case in all_cases() if case.copies])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_identically(case, clone):
    env = make(case)
    rollout(env, 3)
    twin = clone(env)
    assert type(twin) is type(env)
    assert_same(rollout(env, 12, seed=1), rollout(twin, 12, seed=1))


@each([case for case in all_cases() if case.copies])
def test_a_snapshot_can_be_restored_again_and_again(case):
    env = make(case)
    rollout(env, 3)
    snapshot = env.snapshot()
    expected = rollout(env, 12, seed=1)
    for _ in range(2):
        env.restore(snapshot)
        assert_same(rollout(env, 12, seed=1), expected)


OVER_A_DM_ENV = [
    case
    for case in all_cases()
    if case.wrapper is wrappers.DmEnvWrapper or not issubclass(case.wrapper, Bridge)
]


@each(OVER_A_DM_ENV)
def test_a_timestep_keeps_its_type_and_further_fields(case):
    with make(case) as env:
        expected = rollout(env, 25)
    with case.build(Extending(case.source())) as env:
        found = rollout(env, 25)
    assert {type(timestep) for timestep in found} == {Extended}
    assert {timestep.action for timestep in found if not timestep.first()} == {"taken"}
    assert_same([plain(timestep) for timestep in found], expected)
