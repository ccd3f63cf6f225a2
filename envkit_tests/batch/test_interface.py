import copy
import functools
import pickle

import dm_env
import gymnasium
import numpy as np
import pytest
from dm_env import StepType

import envkit
from envkit import batch, specs, wrappers
from envkit.core.stack import can_render
from envkit.testing import fakes
from envkit_tests.batch.members import Walk, assert_identical, assert_row, closed, play, row

FIRST, MID, LAST = StepType


def counting(size=3):
    return batch.make(lambda index: fakes.CountingEnvironment(index + 1), size)


def test_members_restart_on_the_step_after_last():
    env = counting(2)
    steps = [env.step([0, 0]) for _ in range(4)]
    assert [t.step_type.tolist() for t in steps] == [[0, 0], [2, 1], [0, 2], [2, 0]]
    assert [t.observation["step"].tolist() for t in steps] == [[0, 0], [1, 1], [0, 2], [1, 0]]
    assert [t.reward.tolist() for t in steps] == [[0, 0], [1, 1], [0, 2], [1, 0]]
    assert steps[2].first().tolist() == [True, False]


def test_each_row_is_what_the_member_gives_alone_and_fits_the_batched_spec():
    env, rng = batch.make(Walk, 4, seed=5), np.random.default_rng(0)
    alone = [wrappers.DmEnvWrapper(Walk(batch.member_seed(5, index))) for index in range(4)]
    spec = env.batched_spec()
    assert specs.equal(specs.make_environment_spec(env), specs.make_environment_spec(alone[0]))
    assert (spec.rewards.shape, spec.rewards.minimum, spec.rewards.maximum) == ((4,), 0, 2)
    for _ in range(40):
        actions = specs.validate(spec.actions, env.sample_actions(rng))
        timestep = env.step(actions)
        specs.validate((spec.rewards, spec.discounts, spec.observations), tuple(timestep[1:]))
        for index, single in enumerate(alone):
            assert_row(timestep, index, single.step(row(actions, index)))


def test_what_is_handed_out_never_changes():
    env = batch.make(Walk, 2, seed=0)
    seen = play(env, 5)
    before = copy.deepcopy(seen)
    play(env, 5)
    assert_identical(seen, before)


def test_member_seeds_are_distinct_and_independent_of_the_size():
    seeds = [batch.member_seed(2**32 - 1, index) for index in range(500)]
    assert len(set(seeds)) == 500 and 0 <= min(seeds) <= max(seeds) < 2**32
    small, large, other = (
        batch.make("gym:CartPole-v1", size, seed=seed).reset().observation
        for size, seed in ((2, 0), (5, 0), (5, 1))
    )
    np.testing.assert_array_equal(small, large[:2])
    assert len(np.unique(np.concatenate([large, other]), axis=0)) == 10


@pytest.mark.parametrize(
    "factory",
    [
        lambda: gymnasium.make("CartPole-v1"),
        lambda seed: gymnasium.make("CartPole-v1"),
        lambda: envkit.load("gym:CartPole-v1", seed=99),
        lambda seed: envkit.load("gym:CartPole-v1", seed=seed),
    ],
)
def test_every_kind_of_factory_is_seeded_as_a_name_is(factory):
    expected = play(batch.make("gym:CartPole-v1", 3, seed=4))
    assert_identical(play(batch.make(factory, 3, seed=4)), expected)


def test_members_differ_without_a_seed_and_reseed_equals_seed():
    env = batch.make(Walk, 3)
    assert len(set(env.get("seed"))) == 3
    env.reseed(8)
    assert_identical(play(env), play(batch.make(Walk, 3, seed=8)))


def test_keywords_and_member_wrappers():
    env = batch.make("gym:Pendulum-v1", 2, agent_ready=True, g=3.0)
    assert env.get("unwrapped.g") == [3.0, 3.0]
    assert (env.action_spec().maximum, env.reward_spec().dtype) == (1, np.float32)
    noops = [functools.partial(wrappers.NoopStartsWrapper, noop_max=20)]
    first, second = (
        batch.make(fakes.CountingEnvironment, 8, seed=1, wrappers=noops).reset().observation["step"]
        for _ in range(2)
    )
    assert first.tolist() == second.tolist() and len(set(first)) > 1


def test_chosen_members_are_reset_called_and_read():
    env = batch.make(fakes.CountingEnvironment, 3)
    env.reset(), env.step([0, 0, 0])
    timestep = env.reset([2, 0])
    assert timestep.step_type.tolist() == [FIRST, FIRST]
    assert (timestep.reward.tolist(), timestep.discount.tolist()) == ([0, 0], [1, 1])
    assert env.step([0, 0, 0]).observation["step"].tolist() == [1, 2, 1]
    assert env.step([0, 9, 0], restart=[1]).step_type.tolist() == [MID, FIRST, MID]
    assert env.reset([]).observation["step"].shape == (0,)
    env = batch.make(Walk, 3)
    env.call("arm", fault="later", members=[False, True, False])
    assert env.get("fault", [1, 0]) == ["later", None]
    assert env.get_info(2) and env.call("rng.integers", 1) == [0, 0, 0]


@pytest.mark.parametrize("members", [[3], [-1], [0, 0], [0.5], [True], "0", [[0]]])
def test_bad_members_are_refused(members):
    with pytest.raises(ValueError, match="distinct indices from 0 to 2"):
        counting().reset(members)


@pytest.mark.parametrize("ignored", [None, 7, 0.5, float("nan"), "text"])
def test_actions_of_restarting_members_are_ignored(ignored):
    env = counting(2)
    env.step(None), env.step([1, 1])
    assert env.step([ignored, 1]).step_type.tolist() == [FIRST, LAST]
    assert env.get("actions") == [[1], [1, 1]]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 2, 0], "action: for member 1, expected integers from 0 to 1"),
        (np.array([0, 0, 0.5]), "for member 2, expected whole numbers"),
        (np.zeros((3, 2)), r"expected shape \(\), got \(2,\)"),
        ([0, 0], "a row for each of 3 members"),
        (0, "a row for each of 3 members"),
    ],
)
def test_bad_actions_are_refused_before_any_member_steps(actions, message):
    env = counting()
    env.reset()
    with pytest.raises(envkit.SpecError, match=message):
        env.step(actions)
    assert env.step([0, 0, 0]).observation["step"].tolist() == [1, 1, 1]


def test_send_copies_the_actions_and_calls_must_alternate():
    env, actions = counting(2), np.ones(2, np.int32)
    env.reset()
    with pytest.raises(RuntimeError, match="Call send"):
        env.receive()
    env.send(actions)
    actions[:] = 0
    for call in (env.reset, env.get_info, lambda: env.send(actions)):
        with pytest.raises(RuntimeError, match="Call receive"):
            call()
    assert env.receive().step_type.tolist() == [LAST, MID]
    assert env.get("actions") == [[1], [1]]
    env.close(), env.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.step(actions)


def test_different_specs_are_refused_with_the_diff_and_members_are_closed(tmp_path):
    def build(index):
        env = wrappers.DmEnvWrapper(Walk(0, index, tmp_path))
        return wrappers.SinglePrecisionWrapper(env) if index == 2 else env

    with pytest.raises(envkit.SpecError, match="members 0 and 2 .*position: .2,. float64 any ->"):
        batch.make(build, 3)
    assert closed(tmp_path) == [0, 1, 2]


def test_a_value_that_breaks_its_spec_names_the_member():
    class Liar(wrappers.EnvironmentWrapper):
        def step(self, action):
            return super().step(action)._replace(observation=np.zeros(3))

    def build(index):
        env = envkit.load("gym:CartPole-v1")
        return Liar(env) if index == 1 else env

    env = batch.make(build, 3)
    env.reset()
    with pytest.raises(batch.MemberError, match=r"Member 1 .*observation: expected shape \(4,\)"):
        env.step([0, 0, 0])


def test_an_error_in_one_close_does_not_stop_the_others(tmp_path):
    env = batch.make(Walk, 3, folder=tmp_path)
    env.call("arm", "close", members=[1])
    with pytest.raises(batch.MemberError, match="Member 1 raised OSError: the disk is full"):
        env.close()
    assert closed(tmp_path) == [0, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"size": 0}, ValueError, "size must be"),
        ({"size": 10**12}, ValueError, "size must be"),
        ({"backend": "threads"}, ValueError, "'inline', 'process', 'ray'"),
        ({"workers": 3}, ValueError, "workers must be a whole number from 1 to 2"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"timeout": 0}, ValueError, "timeout must be"),
        ({"agent_ready": True}, ValueError, "goes with a name"),
        ({"address": "local"}, ValueError, "need backend='ray'"),
        ({"wrappers": wrappers.SignRewardWrapper}, TypeError, "list of functions"),
        ({"name_or_factory": Walk()}, TypeError, "cannot share"),
        ({"name_or_factory": "gim:CartPole-v1"}, ValueError, "Did you mean 'gym'"),
        ({"name_or_factory": "gym:CartPol-v1"}, batch.MemberError, "Did you mean 'CartPole-v1'"),
        ({"name_or_factory": lambda: None}, batch.MemberError, "must return a dm_env"),
        ({"name_or_factory": lambda env=Walk(): env}, ValueError, "same environment"),  # noqa: B008
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        batch.make(**{"name_or_factory": Walk, "size": 2, **arguments})


def test_snapshots_and_copies_continue_identically():
    env = batch.make(Walk, 3, seed=0).wrap(wrappers.FrameStackingWrapper, 2)
    env = env.wrap(wrappers.StepLimitWrapper, 4)
    play(env, 6)
    snapshot, copies = env.snapshot(), [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = play(env, 12)
    for other in (*copies, env, env):
        if other is env:
            env.restore(snapshot)
        assert_identical(play(other, 12), expected)
    with pytest.raises(ValueError, match="snapshot of StepLimitWrapper of 3"):
        counting().restore(snapshot)


def test_a_batch_of_one_is_a_plain_environment():
    view = batch.make(Walk, 1, seed=2).as_environment()
    alone, rng = wrappers.DmEnvWrapper(Walk(batch.member_seed(2, 0))), np.random.default_rng(0)
    assert isinstance(view, dm_env.Environment)
    for _ in range(20):
        action = specs.sample(view.action_spec(), rng)
        assert_identical(view.step(action), alone.step(action))
        assert_identical(view.get_info(), alone.get_info())
    snapshot, expected = view.snapshot(), [view.step(action) for _ in range(9)]
    view.restore(snapshot)
    assert_identical([view.step(action) for _ in range(9)], expected)
    view.reseed(2), alone.reseed(batch.member_seed(2, 0))
    assert_identical(view.reset(), alone.reset())
    assert not can_render(view)
    with pytest.raises(ValueError, match="3 members"):
        counting().as_environment()


class Counters(batch.BatchEnvironment):
    """The least that a subclass can be. It reuses its buffer, and is loose about dtypes."""

    def __init__(self, size):
        number = specs.Array((), np.float32)
        spec = specs.EnvironmentSpec(number, specs.DiscreteArray(3), number, number)
        super().__init__(spec, size)
        self.total = np.zeros(size)

    def _reset(self, members):
        self.total[members] = 0
        return self.total[members]

    def _step(self, actions, restart):
        self.total += actions
        self.total[restart] = 0
        done = self.total >= 3
        return dm_env.TimeStep(1 + done, actions + 10, ~done * 0.5, self.total)


def test_a_small_subclass_gets_everything():
    env = Counters(2)
    steps = [env.step([1, 2]) for _ in range(4)]
    assert [t.observation.tolist() for t in steps] == [[0, 0], [1, 2], [2, 4], [3, 0]]
    assert (steps[3].reward.tolist(), steps[3].discount.tolist()) == ([11, 0], [0, 1])
    assert {leaf.dtype for leaf in steps[3][1:]} == {np.dtype(np.float32)}
    stacked = Counters(1).wrap(wrappers.FrameStackingWrapper, 2).as_environment()
    assert [stacked.step(2).observation.tolist() for _ in range(3)] == [[0, 0], [0, 2], [2, 4]]
    assert stacked.total.tolist() == [4] and stacked.get_info() == {}
    assert Counters(2).to_gymnasium().reset()[0].tolist() == [0, 0]
    for call in (env.snapshot, env.render, lambda: env.reseed(0), lambda: env.get("total")):
        with pytest.raises(envkit.UnsupportedError, match="Counters"):
            call()
