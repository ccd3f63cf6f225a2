"""A forked child, or a second thread, is refused or harmless, and the parent goes on."""

import multiprocessing
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import recording, specs, wrappers
from envkit.testing import fakes

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode


@pytest.mark.parametrize(
    "make",
    [
        lambda: envkit.batch.make("gym:CartPole-v1", 2, "process", workers=1),
        lambda: envkit.batch.from_gymnasium(gymnasium.make_vec("CartPole-v1", 2, "async")),
    ],
)
def test_a_fork_cannot_drive_or_close_its_parents_workers(make):
    def meddle():
        for use in (batch.reset, batch.get_info, lambda: batch.step([0, 0])):
            with pytest.raises(RuntimeError, match="a fork of that"):
                use()
        batch.close()

    with make().wrap(wrappers.StepLimitWrapper, 2) as batch:
        batch.reset()
        assert in_a_fork(meddle) == 0
        assert [batch.step([0, 0]).step_type.tolist() for _ in range(2)] == [[1, 1], [2, 2]]


@pytest.mark.parametrize("backend", ["inline", pytest.param("process", marks=pytest.mark.slow)])
def test_threads_take_turns(backend):
    def work():
        for _ in range(100):
            seen.append(int(batch.step([0, 0]).observation["step"][1, -1]))
            batch.get_info()

    seen = []
    with envkit.batch.make(lambda: fakes.CountingEnvironment(None), 2, backend, workers=1) as inner:
        batch = inner.wrap(wrappers.FrameStackingWrapper, 2)
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert sorted(seen) == list(range(300))


def test_a_fork_does_not_write_its_parents_episode(tmp_path):
    with recording.EpisodeRecorder(fakes.CountingEnvironment(2), tmp_path) as env:
        env.reset(), env.step(0)
        assert in_a_fork(env.close) == 0
        env.step(0)
    assert [episode.ending for episode in recording.load_episodes(tmp_path)] == ["truncation"]


def film(path, shape, length):
    screen = specs.BoundedArray(shape, np.uint8, 0, 255)
    spec = specs.make_environment_spec(fakes.DiscreteEnvironment())._replace(observations=screen)
    return wrappers.VideoWrapper(fakes.Environment(spec, length), path=path, record_every=1)


@pytest.mark.extras
def test_a_fork_neither_holds_a_video_open_nor_ends_it(tmp_path):
    import imageio_ffmpeg

    env = film(tmp_path, (8, 8, 3), 2)
    env.reset(), env.step(0)
    assert in_a_fork(env.close) == 0
    sleeper = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
    sleeper.start()
    env.step(0)
    assert sleeper.is_alive()
    sleeper.kill()
    (video,) = tmp_path.iterdir()
    assert len(list(imageio_ffmpeg.read_frames(video))) == 1 + 3


@pytest.mark.extras
def test_a_video_that_failed_does_not_appear(tmp_path):
    with pytest.raises(OSError, match="ffmpeg"), film(tmp_path, (2, 20_000, 3), 500) as env:
        for _ in range(501):  # H.264 refuses this width.
            env.step(0)
    assert env.video_paths == list(tmp_path.iterdir()) == []


@pytest.mark.extras
def test_a_fork_of_a_process_that_has_rendered_can_exit():
    code = """if True:
        import envkit, multiprocessing
        env = envkit.load("control:cartpole:swingup")
        env.render(8, 8)
        child = multiprocessing.get_context("fork").Process()
        child.start()
        child.join(30)
        child.kill()
        assert child.exitcode == 0"""
    subprocess.run([sys.executable, "-c", code], check=True)
