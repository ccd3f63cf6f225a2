import copy
import os
import threading

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import batch, wrappers
from envkit_tests.batch.members import Walk, assert_identical, closed, play
from envkit_tests.batch.test_gymnasium import Tally


@pytest.fixture(scope="module")
def env():
    with batch.make(lambda seed, index: Walk(seed, index), 5, "process", seed=3, workers=2) as env:
        yield env


def test_workers_give_what_inline_gives(env):
    env.reseed(3), env.reset()
    inline = batch.make(Walk, 5, seed=3)
    inline.reset()
    # Compared only at the end, so that a view of shared memory would have been overwritten.
    assert_identical(play(env), play(inline))
    pids = env.call("pid")
    assert [pids.count(pid) for pid in pids] == [2, 2, 3, 3, 3] and os.getpid() not in pids
    assert env.get("index", [4, 0, 3]) == [4, 0, 3]


def test_snapshots_travel_but_the_batch_does_not(env):
    play(env, 3)
    snapshot, expected = env.snapshot(), play(env, 9)
    env.restore(snapshot)
    assert_identical(play(env, 9), expected)
    with pytest.raises(envkit.UnsupportedError, match="cannot be copied"):
        copy.deepcopy(env)


def test_a_members_exception_arrives_with_its_index_and_traceback(env):
    env.reset(), env.call("arm", "raise", members=[3])
    actions = env.sample_actions(np.random.default_rng(0))
    with pytest.raises(batch.MemberError, match="Member 3 raised KeyError") as caught:
        env.step(actions)
    assert caught.value.index == 3 and isinstance(caught.value.__cause__, KeyError)
    assert "in _misbehave" in caught.value.traceback and "in _misbehave" in str(caught.value)
    assert env.step(actions).first().all()


def test_large_messages_and_those_that_do_not_pickle(env):
    big = np.arange(1_000_000)
    env.call("arm", big, members=[0])
    np.testing.assert_array_equal(env.get("fault", [0])[0], big)
    env.call("arm", None)
    with pytest.raises(envkit.UnsupportedError, match="cannot be sent"):
        env.call("arm", threading.Lock())
    with pytest.raises(envkit.UnsupportedError, match="cannot send its answer"):
        env.get("rng.bit_generator.lock")
    assert env.get("fault") == [None] * 5
    lock = threading.Lock()
    with pytest.raises(envkit.UnsupportedError, match="inside the factory"):
        batch.make(lambda: lock, 2, "process")


@pytest.mark.slow
def test_a_registered_suite_and_gymnasium_id_reach_the_workers(monkeypatch, tmp_path):
    registration = gymnasium.envs.registration.EnvSpec("Mine-v0", "gymnasium.envs.toy_text:TaxiEnv")
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", registration)
    envkit.register_suite("mine", lambda task, seed: envkit.load(f"gym:{task}", seed=seed))
    with batch.make("mine:Mine-v0", 2, "process", seed=0, workers=1) as env:
        assert_identical(play(env), play(batch.make("gym:Mine-v0", 2, seed=0)))


@pytest.mark.slow
def test_specs_that_differ_between_workers_are_refused(tmp_path):
    def build(index):
        env = wrappers.DmEnvWrapper(Walk(0, index, tmp_path))
        return wrappers.SignRewardWrapper(env) if index else env

    with pytest.raises(envkit.SpecError, match="members 0 and 1 have different specs .rewards"):
        batch.make(build, 2, "process", workers=2)
    assert closed(tmp_path) == [0, 1]


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "size", "workers"),
    [("control:walker:walk", 3, 2), ("atari:pong", 2, 2)],
)
def test_real_suites_give_the_same_bits(name, size, workers):
    options = {"seed": 7, "agent_ready": True}
    with batch.make(name, size, "process", workers=workers, **options) as env:
        found = play(env)
    with batch.make(name, size, **options) as env:
        assert_identical(found, play(env))


@pytest.mark.extras
def test_retro_runs_with_a_worker_for_each_member():
    with batch.make("retro:Airstriker-Genesis-v0", 2, "process", seed=0, workers=2) as env:
        timestep, _ = play(env, 3)[-1]
    assert timestep.observation.shape[0] == 2 and timestep.observation.any()


@pytest.mark.extras
def test_members_render_in_their_workers():
    with batch.make("gym:CartPole-v1", 2, "process", seed=0, workers=1) as env:
        inline = batch.make("gym:CartPole-v1", 2, seed=0)
        env.reset(), inline.reset()
        assert_identical(env.render(), inline.render())
    with pytest.raises(envkit.UnsupportedError, match="no RGB frames"):
        batch.make(Tally, 1).render()


@pytest.mark.extras
def test_recorders_in_workers_flush_on_close(tmp_path):
    def record(env):
        return envkit.recording.EpisodeRecorder(env, tmp_path, keep_interrupted=True)

    with batch.make("gym:CartPole-v1", 3, "process", workers=2, wrappers=[record]) as env:
        for _ in range(3):
            env.step([0, 1, 0])
        assert not list(tmp_path.glob("*.npz"))
    rows = []
    for path in tmp_path.glob("*.npz"):
        with np.load(path) as episode:
            rows.append(episode["reward"].tolist())
    assert rows == [[0, 1, 1]] * 3


@pytest.mark.slow
def test_a_worker_may_register_once_more_what_it_was_sent():
    def register(limit):
        envkit.register_suite("again", lambda task, seed: gymnasium.make(task))
        envkit.config.register_wrapper(lambda env: wrappers.StepLimitWrapper(env, limit), "short")

    def build():
        register(2)
        with pytest.raises(ValueError, match="'again' is taken"):
            envkit.register_suite("again", print)
        with pytest.raises(ValueError, match="'short' is taken"):
            envkit.config.register_wrapper(print, "short")
        return envkit.from_config({"environment": "again:CartPole-v1", "wrappers": ["short"]})

    register(9)
    with batch.make(build, 1, "process", seed=0) as env:
        env.reset()
        assert [env.step([0]).step_type.tolist() for _ in range(2)] == [[1], [2]]
