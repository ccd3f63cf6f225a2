"""Real processes that die, hang, are interrupted or are orphaned. psutil says what is left."""

import contextlib
import gc
import os
import pathlib
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from envkit import batch, wrappers
from envkit_tests.batch.members import Walk, assert_identical, closed, eventually, row

pytestmark = pytest.mark.extras
ROOT = pathlib.Path(__file__).parents[3]


@pytest.fixture
def psutil():
    import psutil

    return psutil


def gone(processes):
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


@pytest.fixture
def start(psutil, tmp_path):
    """Makes batches, and checks afterwards that nothing of them is left."""

    def held():
        gc.collect()
        me = psutil.Process()
        memory = [area.path for area in me.memory_maps() if "envkit-batch" in area.path]
        return {child.pid for child in me.children(recursive=True)}, me.num_fds(), memory

    before = held()
    yield lambda **options: batch.make(
        Walk, 4, "process", seed=0, workers=2, folder=tmp_path, **options
    )
    assert held() == before


def step(env):
    return env.step(env.sample_actions(np.random.default_rng(0)))


def test_close_and_collection_leave_nothing(start, tmp_path):
    env = start()
    env.call("arm", "close", members=[2])
    with pytest.raises(batch.MemberError, match="Member 2 raised OSError"):
        env.close()
    assert closed(tmp_path) == [0, 1, 2, 3]
    step(start())


def test_a_killed_worker_is_an_error_and_the_others_are_closed(start, tmp_path):
    env = start()
    step(env)
    os.kill(env.call("pid")[3], signal.SIGKILL)
    with pytest.raises(batch.WorkerError, match="members 2 to 3 was killed by SIGKILL") as caught:
        step(env)
    assert caught.value.members == (2, 3) and closed(tmp_path) == [0, 1]
    del caught
    with pytest.raises(RuntimeError, match="closed"):
        step(env)


@pytest.mark.parametrize("fault", ["hang", "freeze", "stop"])
def test_a_hung_worker_is_an_error(start, psutil, tmp_path, fault):
    env = start(timeout=1)
    env.reset(), env.call("arm", fault, members=[0])
    worker = psutil.Process(env.call("pid")[0])
    if fault == "stop":
        worker.suspend()
    env.send(env.sample_actions(np.random.default_rng(0)))  # It returns, though no step does.
    if fault == "freeze":
        eventually(worker.children)
    family = [worker, *worker.children(recursive=True)]
    with pytest.raises(batch.WorkerError, match="members 0 to 1 gave no answer within 1 s"):
        env.receive()
    eventually(lambda: gone(family))
    assert closed(tmp_path) == ([0, 1, 2, 3] if fault == "hang" else [2, 3])


@pytest.mark.parametrize(
    ("factory", "error", "message"),
    [
        (lambda: os._exit(5), batch.WorkerError, "exited with code 5. It was still starting"),
        (lambda: signal.pause(), batch.WorkerError, "within 3 s.*startup_timeout"),
        (lambda index: Walk() if index < 1 else 1 / 0, batch.MemberError, "Member 1 raised Zero"),
    ],
)
def test_failures_at_the_start(start, factory, error, message):
    with pytest.raises(error, match=message):
        batch.make(factory, 2, "process", workers=1, startup_timeout=3 if "3" in message else 60)


@pytest.mark.parametrize("fault", ["exit", "hang"])
def test_a_replaced_worker_truncates_its_episodes(start, fault):
    healthy = batch.make(Walk, 4, seed=0)
    with start(restart=True, timeout=1.5) as env:
        before, _ = env.reset(), healthy.reset()
        env.call("arm", fault, members=[0])
        actions = env.sample_actions(np.random.default_rng(0))
        with pytest.warns(RuntimeWarning, match="members 0 to 1 .* replaced"):
            cut = env.step(actions, restart=[1])
        assert cut.step_type[:2].tolist() == [2, 0]
        # The reward is the nearest to 0 that the spec allows.
        assert (cut.reward[0], cut.discount[0]) == (1, 1)
        assert_identical(row(cut.observation, 0), row(before.observation, 0))
        assert ["worker_error" in info for info in env.get_info()] == [True, False, False, False]
        assert_identical(row(cut, slice(2, 4)), row(healthy.step(actions), slice(2, 4)))
        after = env.step(actions)
        assert after.first()[0] and not after.first()[1]
        assert not {*env.get("seed", [0, 1])} & {*healthy.get("seed")}
        assert "worker_error" not in env.get_info(0)[0]


def test_a_worker_lost_between_steps_is_replaced_under_wrappers(start):
    with start(restart=True).wrap(wrappers.FrameStackingWrapper, 2) as env:
        env.reset()
        os.kill(env.call("pid")[3], signal.SIGKILL)
        with pytest.warns(RuntimeWarning, match="SIGKILL"):
            assert env.reset([3]).first().all()
        assert step(env).observation["parts"][0][2:].tolist() == [[0, 0], [0, 1]]
        assert step(env).first()[2]


@contextlib.contextmanager
def script(folder, body):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(body))
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, path, folder], env=environment, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


HANGING = """
    import signal, sys, numpy
    from envkit import batch
    from envkit_tests.batch.members import Walk

    signal.signal(signal.SIGINT, signal.default_int_handler)
    env = batch.make(Walk, 4, BACKEND, workers=2, folder=sys.argv[1])
    env.reset(), env.call("arm", "hang", members=[3])
    env.step(env.sample_actions(numpy.random.default_rng(0)))
"""


@pytest.mark.parametrize(
    ("backend", "number"),
    [("process", signal.SIGINT), ("process", signal.SIGKILL), ("inline", signal.SIGINT)],
)
def test_ctrl_c_and_the_parents_death_close_every_member(psutil, tmp_path, backend, number):
    with script(tmp_path, HANGING.replace("BACKEND", repr(backend))) as parent:
        eventually((tmp_path / "hanging-3").exists)
        workers = psutil.Process(parent.pid).children(recursive=True)
        assert len(workers) == (2 if backend == "process" else 0)
        # Shared memory has no name, so it cannot outlive the processes that map it.
        for worker in workers:
            shared = [area.path for area in worker.memory_maps(False) if "s" in area.perms]
            assert any("memfd:envkit-batch" in path for path in shared)
            assert not any("/dev/shm" in path for path in shared)
        os.killpg(parent.pid, number)  # As a terminal does.
        assert parent.wait(30) == -number
        eventually(lambda: gone(workers))
    assert closed(tmp_path) == [0, 1, 2, 3]


def test_under_spawn_with_lambdas_after_jax_and_mujoco(tmp_path):
    body = """
        import multiprocessing, os, sys
        import jax, mujoco
        import envkit
        from envkit import batch
        from envkit_tests.batch.members import Walk, play

        def main():
            class Local(Walk):
                pass

            assert jax.numpy.ones(3).sum() == 3
            with batch.make(lambda: Local(folder=folder), 2, "process", seed=0, workers=1) as env:
                env.reset()
                if not os.fork():  # A forked child's exit must leave the workers alone.
                    env._finalizer()
                    os._exit(0)
                os.wait()
                actions = {"push": jax.numpy.zeros((2, 2)), "gear": jax.numpy.ones(2, int)}
                assert not env.step(actions).first().any()

        folder = sys.argv[1]
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=main, daemon=True)
            child.start()
            child.join()
            sys.exit(child.exitcode)
    """
    with script(tmp_path, body) as process:
        assert process.wait(120) == 0
    assert closed(tmp_path) == [0]
