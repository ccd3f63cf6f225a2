"""What is not a folder of episodes is named for what it is."""

import pickle
import warnings

import numpy as np
import pytest

from envkit.recording import DamagedEpisodeError, export_minari, load_episodes, sample_windows
from envkit_tests.recording.test_reading import record


def touch(folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).touch()


@pytest.mark.extras
def test_a_minari_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Minari asks for an author and the like.
        export_minari(record(tmp_path / "own"), "count/zero-v0")
    for folder in ("count/zero-v0", "count/zero-v0/data"):
        with pytest.raises(ValueError, match="It is a Minari dataset"):
            load_episodes(tmp_path / "minari" / folder)
    with pytest.warns(UserWarning, match="a Minari dataset below it .count/zero-v0"):
        load_episodes(tmp_path / "minari")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("data/main_data.hdf5", "Minari"),
        ("bridge-train.tfrecord-00000-of-01024", "RLDS"),
        ("$store$_action_ckpt.0.gz", "Dopamine"),
        ("data/chunk-000/episode_000000.parquet", "LeRobot"),
    ],
)
def test_other_datasets_are_refused(tmp_path, name, kind):
    touch(tmp_path, name)
    with pytest.raises(ValueError, match=f"It is an? {kind}"):
        load_episodes(tmp_path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("run/train/envkit.json", "Did you mean .*/run/train"),
        ("train_eps/a.npz", "Did you mean .*/train_eps"),
        ("hopper_medium-v2.hdf5", "It has hopper_medium-v2.hdf5"),
    ],
)
def test_a_folder_that_a_recorder_might_still_fill_opens_with_a_warning(tmp_path, name, cause):
    touch(tmp_path, name)
    with pytest.warns(UserWarning, match=cause) as caught:
        episodes = load_episodes(tmp_path, strict=True)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=cause):
        sample_windows(episodes, 1, 1)
    assert len(record(tmp_path)) == 3


@pytest.mark.filterwarnings("error")
def test_an_empty_folder_or_a_log_folder_opens_in_silence(tmp_path):
    assert len(load_episodes(tmp_path)) == 0
    for name in ("metrics.jsonl", "checkpoint.pkl", "runs/a.json", ".a.partial", ".venv/a.npz"):
        touch(tmp_path, name)
    assert len(load_episodes(tmp_path)) == 0
    record(tmp_path / "eval")
    assert len(record(tmp_path, episodes=0)) == 0


def chunk(folder, first, last, successor="0" * 22, used=4):
    name = f"20240101T000000F000001-{'a' * 22}-{successor}-{used}.npz"
    flags = {"is_first": np.array(first, bool), "is_last": np.array(last, bool)}
    np.savez(folder / name, x=np.ones(4), action=np.ones(4), reward=np.ones(4), **flags)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 0, 1, 0], [0, 1, 0, 1]), "several episodes: another begins at row 2"),
        (([1, 0, 0, 0], [0, 1, 0, 1]), "several episodes: one ends at row 1"),
        (([0, 0, 0, 0], [0, 0, 0, 1]), "begins in mid-episode"),
        (([1, 0, 0, 0], [0, 0, 0, 0], "b" * 22), "ends in mid-episode"),
        (([1, 0, 0, 0], [0, 0, 0, 0], "0" * 22, 2), "only 2 of its 4 rows"),
    ],
)
def test_a_chunk_is_not_an_episode(tmp_path, arguments, cause):
    chunk(tmp_path, *arguments)
    with pytest.raises(DamagedEpisodeError, match=cause):
        load_episodes(tmp_path)


def test_a_chunk_of_just_one_episode_opens(tmp_path):
    chunk(tmp_path, [1, 0, 0, 0], [0, 0, 0, 0])
    chunk(tmp_path, [1, 0, 0, 0], [0, 0, 0, 1], "b" * 22)
    assert [e.ending for e in load_episodes(tmp_path, strict=True)] == ["interrupted", "truncation"]


def test_two_episodes_in_one_file_of_a_recorders_folder(tmp_path):
    path = record(tmp_path).paths[0]
    np.savez(path, **{name: np.tile(x, 2) for name, x in np.load(path).items()})
    with pytest.raises(DamagedEpisodeError, match="another begins at row 5"):
        load_episodes(tmp_path)[0]


def test_another_kind_of_npz_and_a_file_for_a_folder(tmp_path):
    np.savez(tmp_path / "a.npz", observations=[1], actions=[1])
    with pytest.raises(DamagedEpisodeError, match=r"no array 'action'.*observations, actions"):
        load_episodes(tmp_path, strict=True)
    with pytest.raises(FileNotFoundError, match="That is a file"):
        load_episodes(tmp_path / "a.npz")


def test_relative_paths_do_not_follow_chdir(tmp_path, monkeypatch):
    record(tmp_path / "episodes")
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path)
    episodes = load_episodes("episodes", strict=True, memory_bytes=0, scratch_directory="scratch")
    monkeypatch.chdir("scratch")
    assert episodes[0].length == 4 and episodes[0].run
    copied = pickle.loads(pickle.dumps(episodes))  # It opens a file of its own.
    assert next(sample_windows(copied, 2, 2))["step"].shape == (2, 2)
