import unittest

import dm_env
import numpy as np
import pytest
from dm_env import test_utils

from envkit import specs
from envkit.testing import ConformanceMixin, fakes, probes
from envkit_tests.contract.cases_general import SPEC
from envkit_tests.sources import field, paying
from envkit_tests.trajectories import assert_same, rollout

PROBES = [getattr(probes, name) for name in probes.__all__ if name != "Probe"]
MAKERS = {
    "Environment": lambda **k: fakes.Environment(SPEC, **k),
    "Discrete": lambda **k: fakes.DiscreteEnvironment(3, 4, obs_shape=(2,), **k),
    "Nested": lambda **k: fakes.NestedDiscreteEnvironment({"a": 2, "b": 3}, **k),
    "Continuous": lambda **k: fakes.ContinuousEnvironment(0, 3, bounded=True, **k),
    "Random": lambda **k: fakes.RandomEnvironment(SPEC, **k),
    "Counting": fakes.CountingEnvironment,
}
OTHERS = {
    "Scripted": lambda **k: paying([1, 2]),
    **{probe.__name__: lambda probe=probe, **k: probe() for probe in PROBES},
    "ContinuousProbe": lambda **k: probes.MemoryProbe(continuous=True),
}


def _suite(make):
    class Test(test_utils.EnvironmentTestMixin, ConformanceMixin, unittest.TestCase):
        check_steps = 40

        def make_object_under_test(self):
            return make(episode_length=5)

        def make_environment(self, seed):
            return self.make_object_under_test()

    return Test


globals().update({f"Test{name}": _suite(make) for name, make in {**MAKERS, **OTHERS}.items()})


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize(
    ("arguments", "discount"), [({"ending": "truncation"}, 1), ({"ending": "termination"}, 0)]
)
def test_episodes_are_25_steps_and_end_as_asked(make, arguments, discount):
    env = make(**arguments)
    run = rollout(env, 27)
    assert [timestep.step_type for timestep in run] == [0, *[1] * 24, 2, 0]
    assert (run[25].discount, len(env.actions)) == (discount, 25)


@pytest.mark.parametrize("name", ["Environment", "Discrete", "Nested", "Continuous"])
def test_the_last_discount_is_acmes(name):
    assert [timestep.discount for timestep in rollout(MAKERS[name](episode_length=2), 3)] == [
        None,
        0,
        0,
    ]


def test_actions_are_validated_and_remembered_as_copies():
    env, action = fakes.ContinuousEnvironment(2, bounded=True), np.float32([0.5, 1])
    env.reset(), env.step(action), env.step([0, -1])
    action[:] = 0
    assert_same(env.actions, list(np.float32([[0.5, 1], [0, -1]])))
    for bad, message in [(np.zeros(2), "dtype float32"), ([0, 2], "a value in"), ([0], "shape")]:
        with pytest.raises(ValueError, match=f"ContinuousEnvironment: action: expected {message}"):
            env.step(bad)


def test_acmes_hooks():
    class Ones(fakes.DiscreteEnvironment):
        def _generate_fake_reward(self):
            return np.float32(1)

    assert field(Ones(), "reward", 2) == [None, 1]


def test_the_random_fake_is_seeded():
    runs = [
        field(
            fakes.RandomEnvironment(SPEC._replace(actions=SPEC.actions["b"]), seed=s), "reward", 5
        )
        for s in (1, 1, 2)
    ]
    assert runs[0] == runs[1] != runs[2]


def test_a_script_moves_to_its_next_episode_on_reset():
    script = [dm_env.restart([1, 2]), dm_env.transition(0, [3, 4]), dm_env.termination(0, [5, 6])]
    env = fakes.ScriptedEnvironment([*script, dm_env.restart([7, 8]), script[2]])
    assert [env.reset().observation.tolist() for _ in range(3)] == [[1, 2], [7, 8], [1, 2]]
    for bad, message in [(script[1:], "must be a FIRST"), (script[:2], "must end with LAST")]:
        with pytest.raises(ValueError, match=message):
            fakes.ScriptedEnvironment(bad)
    with pytest.raises(ValueError, match="ScriptedEnvironment: observation: expected shape"):
        fakes.ScriptedEnvironment([script[0], dm_env.termination(0, 1)])


def test_the_fake_actor_validates():
    actor = fakes.Actor(specs.make_environment_spec(fakes.ContinuousEnvironment()))
    with pytest.raises(ValueError, match="Actor: observation: expected dtype float32"):
        actor.select_action(np.zeros(1))


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("probe", "values"),
    [
        (probes.ConstantProbe, {1}),
        (probes.ObservationProbe, {-1, 1}),
        (probes.ActionProbe, {1}),
        (lambda **k: probes.DelayProbe(3, **k), {0.125}),
        (lambda **k: probes.MemoryProbe(2, **k), {0.25}),
        (probes.TruncationProbe, {1, 2}),
    ],
)
def test_a_probes_true_values_are_what_its_best_policy_earns(probe, values, continuous):
    env, seen = probe(continuous=continuous), set()
    for _ in range(12):
        timestep, earned, weight = env.reset(), 0, 1
        claimed = env.true_value(0.5)
        while not timestep.last():
            timestep = env.step(env.best_action())
            earned, weight = earned + weight * timestep.reward, weight * 0.5 * timestep.discount
        # After a truncation, the same state comes again.
        assert earned + weight * claimed == claimed
        seen.add(claimed)
    assert seen == values


def test_wrong_actions_earn_less_and_the_cue_is_hidden():
    env = probes.MemoryProbe(2)
    cue = env.reset().observation.argmax()
    assert [env.step(0).observation.argmax() for _ in range(2)] == [2, 3]
    assert (env.action_value(1 - int(cue)), env.step(1 - int(cue)).reward) == (0, 0)
    env = probes.ActionProbe(continuous=True)
    env.reset()
    assert env.action_value([0]) == env.step([0]).reward == 0.75


def test_a_subclass_that_skips_init_can_snapshot():
    class Bare(fakes.Environment):
        def __init__(self):
            self.actions, self.time = [], 0

    env = Bare()
    snapshot, env.time = env.snapshot(), 5
    env.restore(snapshot)
    assert env.time == 0
