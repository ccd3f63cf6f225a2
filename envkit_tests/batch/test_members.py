"""A step is for any subset of a batch's members."""

import functools
import os
import signal
import time

import gymnasium
import numpy as np
import pytest
from dm_env import StepType, TimeStep

import envkit
from envkit import batch, loops, recording, specs, wrappers
from envkit.testing import fakes
from envkit_tests.trajectories import assert_first_ready_equals_lockstep, assert_same

PENDULUM = "gym:Pendulum-v1"
BACKENDS = ["inline", pytest.param("process", marks=pytest.mark.slow)]


def counting(index):
    return fakes.CountingEnvironment(2 + index)


def test_the_chosen_members_step_in_their_order_and_the_rest_stand_still():
    env = batch.make(counting, 4)
    env.reset()
    assert env.step([0, 0], members=[3, 0]).reward.tolist() == [1, 1]
    timestep = env.step([0, 0, 0], restart=[2], members=[0, 2, 1])
    assert (timestep.step_type.tolist(), timestep.reward.tolist()) == ([2, 0, 1], [2, 0, 1])
    assert env.step([0] * 4).reward.tolist() == [0, 2, 1, 2]
    assert env.step([], members=[]).reward.shape == (0,)


def test_rows_come_back_in_the_order_sent_and_a_member_under_way_is_off_limits():
    env = batch.make(counting, 3)
    env.reset(), env.step([0], members=[2])
    env.send([0], members=[2]), env.send([0], members=[0])
    for call in (env.snapshot, env.get_info, lambda: env.send([0], members=[0])):
        with pytest.raises(RuntimeError, match="under way for member 0"):
            call()
    with pytest.raises(RuntimeError, match="only 2 of 3 steps"):
        env.receive_ready(3)
    assert env.reset([1]).first().all()
    assert env.receive().reward.tolist() == [2, 1]


def test_a_restart_must_be_among_the_members():
    with pytest.raises(ValueError, match="restart names member 0, which is not among"):
        batch.make(counting, 4).step([0, 0], restart=[0], members=[2, 3])


def test_a_batchs_own_normaliser_freezes_with_steps_under_way():
    env = batch.make(PENDULUM, 2).wrap(wrappers.NormalizeObservationWrapper)
    env.reset(), env.send([[0], [0]])
    env.frozen = True
    env.receive()
    assert round(env.statistics.moments[""].weight) == 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_members_error_in_close_is_raised_with_a_step_under_way(backend):
    class Full(fakes.CountingEnvironment):
        def close(self):
            raise OSError("the disk is full")

    env = batch.make(Full, 1, backend)
    env.send([0])
    with pytest.raises(batch.MemberError, match="the disk is full"):
        env.close()


def test_a_bad_action_names_its_member():
    env = batch.make(counting, 4)
    env.reset()
    with pytest.raises(envkit.SpecError, match="for member 3"):
        env.step([0, 99], members=[1, 3])


def layered(backend):
    env = batch.make(PENDULUM, 5, backend, 0, workers=2, agent_ready=True, max_episode_steps=9)
    env = env.wrap(wrappers.ActionNoiseWrapper, 0.3).wrap(wrappers.ActionDelayWrapper, 2)
    env = env.wrap(wrappers.EpisodeStatisticsWrapper).wrap(wrappers.StepLimitWrapper, 7)
    env = env.wrap(wrappers.ObservationNoiseWrapper, 0.1).wrap(wrappers.FrameStackingWrapper, 3)
    return env.wrap(wrappers.ObservationActionRewardWrapper)


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_members_run_equals_its_lockstep_run(backend):
    with layered(backend) as env:
        assert_first_ready_equals_lockstep(env, layered("inline"))
        assert env.num_episodes >= 10


def test_a_snapshot_outlives_steps_of_some_members():
    env = layered("inline")
    env.reset(), env.step([[0.5]], members=[1])
    snapshot = env.snapshot()
    expected = [env.step([[0.5]], members=[1]) for _ in range(3)]
    env.restore(snapshot)
    assert_same([env.step([[0.5]], members=[1]) for _ in range(3)], expected)


class Gated(fakes.CountingEnvironment):
    """Its steps wait for a file, if it has one."""

    def __init__(self, gate):
        super().__init__(None)
        self.gate, self.pid = gate, os.getpid()

    def step(self, action):
        while self.gate and not self.gate.exists():
            time.sleep(0.01)
        return super().step(action)


def gated(tmp_path, **options):
    def member(index):
        return Gated(None if index else tmp_path / "go")

    env = batch.make(member, 2, "process", workers=2, **options)
    env.reset()
    return env


@pytest.mark.slow
def test_a_slow_member_stalls_no_other(tmp_path):
    with gated(tmp_path) as env:
        env.send([0, 0])
        for step in (1, 2, 3):
            members, timestep = env.receive_ready(1)
            assert (members.tolist(), timestep.reward.tolist()) == ([1], [step])
            assert env.get_info(members) == [{}]
            env.send([0], members=members)
        (tmp_path / "go").touch()
        assert env.receive().reward.tolist() == [1, 4]


@pytest.mark.slow
@pytest.mark.parametrize("kills", [False, True])
def test_a_lost_worker_is_noticed_while_the_others_keep_the_batch_busy(tmp_path, kills):
    with gated(tmp_path, timeout=0.5, restart=True) as env:
        pid = env.get("pid")[0]
        env.send([0, 0])
        if kills:
            os.kill(pid, signal.SIGKILL)
        with pytest.warns(RuntimeWarning, match="member 0 .* replaced"):
            while (ready := env.receive_ready(1))[0] == 1:
                env.send([0], members=[1])
        assert ready[1].last().all() and "worker_error" in env.get_info([0])[0]


@pytest.mark.slow
def test_a_members_error_with_other_steps_under_way_restarts_them_all(tmp_path):
    def member(index):
        env = Gated(None if index else tmp_path / "go")
        return wrappers.MapRewardWrapper(env, lambda r: 1 / float(index - 1), env.reward_spec())

    with batch.make(member, 2, "process", workers=2) as env:
        env.reset(), env.send([0, 0])
        with pytest.raises(batch.MemberError, match="Member 1 raised ZeroDivisionError"):
            env.receive_ready(1)
        (tmp_path / "go").touch()
        assert env.step([0, 0]).first().all()


@pytest.mark.slow
def test_a_new_worker_is_given_what_was_set_on_its_members():
    def member():
        env = wrappers.NormalizeObservationWrapper(envkit.load(PENDULUM))
        env.reset()
        env.pid = os.getpid()
        return env

    with batch.make(member, 1, "process", restart=True) as env:
        env.reset()
        env.frozen = True
        env.to_gymnasium().set_attr("g", [3.0])
        os.kill(env.get("pid")[0], signal.SIGKILL)
        with pytest.warns(RuntimeWarning, match="replaced"):
            env.step([[0.0]])
        assert (env.get("frozen"), env.get("unwrapped.g")) == ([True], [3.0])


class Counters(batch.BatchEnvironment):
    def __init__(self):
        number = specs.Array((), float)
        super().__init__(specs.EnvironmentSpec(number, specs.DiscreteArray(9), number, number), 3)
        self.total = np.zeros(3)

    def _reset(self, members):
        self.total[members] = 0
        return self.total[members]

    def _step_members(self, members, actions, restart):
        self.total[members] = total = np.where(restart, 0, self.total[members] + actions)
        return TimeStep(
            np.where(total > 5, StepType.LAST, StepType.MID), actions, total <= 5, total
        )


def test_a_batch_of_ones_own_holds_members_by_one_hook():
    env = Counters()
    env.reset()
    assert env.step([2], members=[1]).observation.tolist() == [2]
    assert env.step([1, 1, 1]).observation.tolist() == [1, 3, 1]
    repeated = env.wrap(wrappers.ActionRepeatWrapper, 3)
    repeated.reset()
    assert repeated.step([1, 3, 8]).reward.tolist() == [3, 6, 8]


def test_a_source_that_cannot_hold_a_member_refuses():
    env = batch.from_gymnasium(gymnasium.make_vec("CartPole-v1", 2, "sync"))
    with pytest.raises(envkit.UnsupportedError, match="SyncVectorEnv can only step them all"):
        env.wrap(wrappers.ActionRepeatWrapper, 2)
    with pytest.raises(envkit.UnsupportedError, match=r"step\(members=\)"):
        env.step([0], members=[1])
    env.send([0, 0])
    with pytest.raises(envkit.UnsupportedError, match="receive_ready"):
        env.receive_ready(1)
    assert env.receive().first().all()


@pytest.mark.parametrize("reward", [specs.Array((), np.float32), {"a": specs.Array((2,), float)}])
def test_action_repeat_on_a_batch_equals_that_on_its_members(reward):
    def member(index):
        spec = specs.make_environment_spec(fakes.DiscreteEnvironment())._replace(rewards=reward)
        rng = np.random.default_rng(index)
        steps = [TimeStep(1, specs.sample(reward, rng), 0.5, 0) for _ in range(4 + index)]
        script = [TimeStep(0, None, None, 0), *steps, steps[0]._replace(step_type=2)]
        return fakes.ScriptedEnvironment(script, spec)

    repeat = functools.partial(wrappers.ActionRepeatWrapper, num_repeats=3)
    whole, each = batch.make(member, 3).wrap(repeat), batch.make(member, 3, wrappers=[repeat])
    for members in [[0, 1, 2], [2, 0], [0, 1, 2], [1]] * 3:
        assert_same(*(env.step([0] * len(members), members=members) for env in (whole, each)))
    whole.send([0, 0, 0])
    with pytest.raises(envkit.UnsupportedError, match="cannot pass ActionRepeatWrapper"):
        whole.receive_ready(1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_layers_beneath_a_step_limit_hear_of_its_ending(backend):
    counted = [wrappers.EpisodeStatisticsWrapper]
    with batch.make(lambda: fakes.CountingEnvironment(9), 2, backend, wrappers=counted) as members:
        inner = members.wrap(wrappers.EpisodeStatisticsWrapper)
        env = inner.wrap(wrappers.ActionRepeatWrapper, 2).wrap(wrappers.StepLimitWrapper, 2)
        for _ in range(3):
            env.step([0, 0])
        for layer in (members, inner):
            assert [(x["episode"]["r"], x["episode"]["l"]) for x in layer.get_info()] == [
                (10, 4)
            ] * 2


def test_rollouts_hold_finished_members_and_give_lengths_and_infos(tmp_path):
    def member(index):
        env = wrappers.EpisodeStatisticsWrapper(fakes.CountingEnvironment([2, 20][index]))
        return recording.EpisodeRecorder(env, tmp_path)

    with batch.make(member, 2) as env:
        _, returns = result = loops.run_rollouts(env, lambda _: [0, 0])
    assert (returns.tolist(), result.lengths.tolist()) == ([3, 210], [2, 20])
    assert [info["episode"]["l"] for info in result.infos] == [2, 20]
    assert sorted(recording.load_episodes(tmp_path).lengths) == [2, 20]


SCALE = functools.partial(wrappers.ScaleRewardWrapper, scale=10)
SHIFT = functools.partial(wrappers.MapRewardWrapper, function=lambda reward: reward + 1)


@pytest.mark.parametrize(
    ("layers", "score"),
    [
        ([wrappers.NormalizeRewardWrapper, wrappers.SinglePrecisionWrapper], 3),
        ([wrappers.SignRewardWrapper, wrappers.FrameStackingWrapper, SCALE], 3),
        ([SHIFT, wrappers.ClipRewardWrapper], 5),
        ([SCALE, SHIFT], 32),
    ],
)
def test_a_score_is_from_beneath_the_layers_that_only_condition_rewards(layers, score):
    env = batch.make(lambda: counting(0), 2).wrap(wrappers.wrap_all, layers)
    assert loops.run_rollouts(env, lambda _: [0, 0]).returns.tolist() == [score] * 2
    piped = envkit.Pipeline.of(env).wrap(batch.make(lambda: counting(0), 2))
    assert loops.run_rollouts(piped, lambda _: [0, 0]).returns.tolist() == [score] * 2


def test_a_score_is_never_a_repeats_sum_of_conditioned_rewards():
    def returns(*layers):
        env = batch.make(lambda: fakes.CountingEnvironment(4), 2).wrap(wrappers.wrap_all, layers)
        return loops.run_rollouts(env, lambda _: [0, 0]).returns.tolist()

    repeat = functools.partial(wrappers.ActionRepeatWrapper, num_repeats=2)
    assert returns(repeat, SCALE) == [1 + 2 + 3 + 4] * 2
    with pytest.raises(envkit.UnsupportedError, match="sums the rewards of ScaleRewardWrapper"):
        returns(SCALE, repeat)


def test_actions_are_sampled_from_a_seed_as_from_its_generator():
    env = batch.make("gym:Pendulum-v1", 3)
    assert np.array_equal(env.sample_actions(5), env.sample_actions(np.random.default_rng(5)))
