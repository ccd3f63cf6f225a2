"""Stacks that write files: their snapshots, and their ends."""

import functools
import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest

import envkit
from envkit import models, wrappers
from envkit.recording import EpisodeRecorder, find_divergence, load_episodes
from envkit.testing import fakes


def pendulum(folder):
    return EpisodeRecorder(envkit.load("gym:Pendulum-v1", seed=0, max_episode_steps=4), folder)


def play(env, *actions):
    for action in actions:
        env.step([action])


def actions_in(folder):
    return [(e.action[1:, 0].tolist(), e.ending[0]) for e in load_episodes(folder)]


def test_a_restored_episode_is_written_whole_and_none_is_spliced(tmp_path):
    with pendulum(tmp_path) as env:
        play(env, 0, 1, 1, 1, 1, 0, 2, 2)
        saved = pickle.dumps(env.snapshot())
        play(env, -1, -1, 0, -1)
        env.restore(pickle.loads(saved))
        play(env, -2, -2)
    with pendulum(tmp_path) as env:
        env.restore(pickle.loads(saved))
        play(env, 0, 0, 0, 1)
    assert actions_in(tmp_path) == [
        ([1, 1, 1, 1], "t"),
        ([2, 2, -1, -1], "t"),
        ([-1], "i"),
        ([2, 2, -2, -2], "t"),
        ([2, 2, 0, 0], "t"),
        ([1], "i"),
    ]
    assert find_divergence(tmp_path) is None


def test_a_run_resumes_in_another_folder_whose_replay_blames_no_simulator(tmp_path):
    def build(folder):
        return EpisodeRecorder(wrappers.ObservationNoiseWrapper(paying_well(), 1, seed=0), folder)

    def paying_well():
        return envkit.load("gym:Pendulum-v1", seed=0, max_episode_steps=2)

    with build(tmp_path / "a") as env, build(tmp_path / "b") as other:
        play(env, 0, 1, 1, 0, 2)
        other.restore(env.snapshot())
        play(other, -2)
    assert actions_in(tmp_path / "b") == [([2, -2], "t")]
    with pytest.raises(envkit.UnsupportedError, match="followed .*npz, which is not there"):
        find_divergence(tmp_path / "b")


def test_a_refused_restore_ends_nothing(tmp_path):
    other = EpisodeRecorder(envkit.load("gym:Pendulum-v1", g=3), tmp_path)
    with pendulum(tmp_path) as env:
        play(env, 0, 1)
        with pytest.raises(ValueError, match="cannot restore"):
            env.restore(other.snapshot())
        play(env, 2, 2, 2)
    assert actions_in(tmp_path) == [([1, 2, 2, 2], "t")]


@pytest.mark.parametrize("backend", ["inline", "process"])
def test_a_batch_whose_members_record_resumes(tmp_path, backend):
    def build():
        record = functools.partial(EpisodeRecorder, directory=tmp_path, keep_interrupted=False)
        batch = envkit.batch.make("gym:Pendulum-v1", 2, backend, seed=0, wrappers=[record])
        return batch.wrap(wrappers.StepLimitWrapper, 3)

    with build() as batch:
        batch.reset(), batch.step([[1], [2]])
        snapshot = batch.snapshot()
    with build() as batch:
        batch.restore(snapshot)
        batch.step([[0], [0]]), batch.step([[-1], [-2]])
    assert sorted(actions_in(tmp_path)) == [([1, 0, -1], "t"), ([2, 0, -2], "t")]
    assert find_divergence(tmp_path) is None


@pytest.mark.extras
def test_a_video_begins_with_the_episode_after_a_restore(tmp_path):
    import imageio_ffmpeg

    source = fakes.DiscreteEnvironment(obs_shape=(16, 16, 3), obs_dtype=np.uint8, episode_length=4)
    with wrappers.VideoWrapper(source, path=tmp_path, record_every=1) as env:
        env.reset(), env.step(0)
        snapshot = env.snapshot()
        env.step(0), env.restore(snapshot)
        for _ in range(3 + 5):
            env.step(0)
    assert [imageio_ffmpeg.count_frames_and_secs(p)[0] for p in env.video_paths] == [3, 5]


def test_a_planner_refuses_a_batch_whose_member_records(tmp_path):
    record = functools.partial(EpisodeRecorder, directory=tmp_path)
    batch = envkit.batch.make(fakes.CountingEnvironment, 1, wrappers=[record])
    with pytest.raises(envkit.UnsupportedError, match="writes files"):
        models.Planner(batch.as_environment(), num_rollouts=2, planning_horizon=1)


def test_a_dropped_recorder_keeps_its_episode(tmp_path):
    play(pendulum(tmp_path), 0, 1)
    gc.collect()
    assert actions_in(tmp_path) == [([1], "i")]


@pytest.mark.extras
@pytest.mark.parametrize(
    "start", ["main()", "child = fork(target=main); child.start(); child.join()"]
)
def test_a_normal_exit_keeps_the_episode_and_the_video(tmp_path, start):
    program = f"""
import multiprocessing, envkit
fork = multiprocessing.get_context("fork").Process
def main():
    global env
    env = envkit.recording.EpisodeRecorder(envkit.load("gym:CartPole-v1"), ".")
    env = envkit.wrappers.VideoWrapper(env, path=".", record_every=1)
    env.reset(), env.step(0), env.step(1)
{start}
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (load_episodes(tmp_path).lengths, len([*tmp_path.glob("*.mp4")])) == ([2], 1)
