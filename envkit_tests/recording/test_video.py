import tracemalloc

import numpy as np
import pytest

import envkit
from envkit import recording, specs
from envkit.testing import fakes
from envkit.wrappers.video import MujocoVideoWrapper, VideoWrapper
from envkit_tests.sources import field, observing
from envkit_tests.trajectories import rollout

pytestmark = pytest.mark.extras


def frames_of(path):
    import imageio.v3 as iio

    if path.suffix == ".gif":
        return iio.imread(path, index=None, plugin="pillow", mode="RGB")
    return iio.imread(path, index=None, plugin="FFMPEG")


def fading():
    frames = [{"x": 0.0, "grey": np.full((5, 7), level)} for level in (0, 100, 200)]
    return observing({"x": specs.Array((), float), "grey": specs.Array((5, 7), np.uint8)}, *frames)


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_every_nth_episode_is_filmed_and_nothing_is_overwritten(tmp_path, suffix):
    for _ in range(2):
        with VideoWrapper(fading(), path=tmp_path, record_every=2, format=suffix) as env:
            field(env, "reward", 3 * 3 + 2)
    stems = ["episode_0002-2", "episode_0002", "episode_0004-2", "episode_0004"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"{s}.{suffix}" for s in stems]
    whole, cut = map(frames_of, env.video_paths)
    assert whole[:, :99, :99].mean(axis=(1, 2, 3)) == pytest.approx([0, 100, 200], abs=4)
    assert len(cut) == 2


def test_rendering_and_mujoco_cameras(tmp_path):
    with VideoWrapper(envkit.load("gym:CartPole-v1", seed=0), path=tmp_path, record_every=1) as env:
        rollout(env, 3)
    assert frames_of(env.video_paths[0]).shape == (3, 400, 600, 3)
    source = envkit.make_environment("control:walker:walk", seed=0)
    with MujocoVideoWrapper(
        source, path=tmp_path, record_every=1, camera_id=None, height=32, width=48
    ) as env:
        rollout(env, 3)
    frames = frames_of(env.video_paths[0])
    assert frames.shape == (3, 32, 96, 3) and frames.std() > 10


def test_what_has_no_picture_is_refused_at_once(tmp_path):
    with pytest.raises(ValueError, match="VideoWrapper: observation: expected a picture"):
        VideoWrapper(fakes.CountingEnvironment(), path=tmp_path)
    with pytest.raises(ValueError, match="Did you mean 'grey'"):
        VideoWrapper(fading(), path=tmp_path, observation_key="gray")
    with pytest.raises(ValueError, match="suffix must be one of"):
        recording.VideoWriter(tmp_path / "a.avi")


def test_frames_are_not_kept(tmp_path):
    frame = np.zeros((128, 128, 3), np.uint8)
    with recording.VideoWriter(tmp_path / "a.gif") as writer:
        writer.write(frame)
        tracemalloc.start()
        for level in range(100):
            writer.write(frame + level)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert not writer.path.exists()
    assert peak < 5 * frame.nbytes


def test_a_recorded_episode_becomes_a_video(tmp_path):
    field(recording.EpisodeRecorder(fading(), tmp_path), "reward", 3)
    recording.write_video(recording.load_episodes(tmp_path)[0], tmp_path / "a.gif")
    assert frames_of(tmp_path / "a.gif").shape == (3, 5 * 36, 7 * 36, 3)


def test_a_stored_stack_of_unclear_axes_is_refused_with_a_fix_that_works(tmp_path):
    stacks = [np.zeros((4, 16, 96), np.uint8) for _ in range(3)]
    for stack, level in zip(stacks, (0, 100, 200), strict=True):
        stack[-1] = level
    source = observing(specs.Array((4, 16, 96), np.uint8), *stacks)
    field(recording.EpisodeRecorder(source, tmp_path), "reward", 3)
    episode = recording.load_episodes(tmp_path)[0]
    with pytest.raises(envkit.SpecError, match=r"first or last.*VideoWriter.*image\[-1\]"):
        recording.write_video(episode, tmp_path / "a.gif")
    with recording.VideoWriter(tmp_path / "a.gif") as writer:
        for image in episode.observation:
            writer.write(image[-1])
    frames = frames_of(tmp_path / "a.gif")
    assert frames.shape == (3, 16, 96, 3)
    assert frames.mean(axis=(1, 2, 3)) == pytest.approx([0, 100, 200], abs=4)


@pytest.mark.parametrize("filename", ["../out", "/out", "..\\out", "C:out", "inner/"])
def test_a_filename_cannot_leave_its_folder(tmp_path, filename):
    with pytest.raises(ValueError, match="filename must be a name with no folder"):
        VideoWrapper(envkit.load("gym:CartPole-v1"), path=tmp_path / "videos", filename=filename)
    assert not list(tmp_path.iterdir())
