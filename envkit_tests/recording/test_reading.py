import collections
import io
import pathlib
import tracemalloc
import zipfile

import numpy as np
import pytest

import envkit
from envkit.cli.main import main
from envkit.recording import (
    DamagedEpisodeError,
    EpisodeRecorder,
    export_minari,
    find_divergence,
    load_episodes,
    sample_windows,
)
from envkit.testing import fakes
from envkit_tests.sources import field

FORMAT_1 = pathlib.Path(__file__).parent / "format_1"


def record(folder, episodes=3, length=4):
    field(
        EpisodeRecorder(fakes.CountingEnvironment(length), folder),
        "reward",
        episodes * (length + 1),
    )
    return load_episodes(folder)


def test_a_folder_of_format_1_opens_whole():
    episodes = load_episodes(FORMAT_1, strict=True)
    assert [(e.ending, e.length, e.episode_return) for e in episodes] == [
        ("truncation", 3, 6),
        ("interrupted", 1, 1),
    ]
    observation = episodes[0].observation
    assert isinstance(observation, envkit.wrappers.OAR)
    assert observation.observation["step"].tolist() == [0, 1, 2, 3]
    assert observation.action["push"].tolist() == [[-1, -1], [0.5, -1], [0.5, -1], [0.5, -1]]
    assert episodes[1].action["key"].tolist() == [0, 2]
    assert (episodes[0].seed, episodes[0].run["versions"]["envkit"]) == (5, "0.1.0")
    assert episodes.spec.actions["key"].num_values == 3
    assert envkit.check(fakes.ReplayEnvironment(episodes), steps=20).ok


def test_dreamers_own_folders(tmp_path):
    rows = {
        "image": np.ones((3, 2, 2), np.uint8),
        "action": np.ones((3, 1), "f2"),
        "reward": [0.0, 1, 2],
    }
    flags = {"is_first": [1, 0, 0], "is_last": [False, False, True]}
    np.savez_compressed(tmp_path / "20200101T000000-a-3.npz", **rows, discount=[1.0, 1, 0])
    np.savez_compressed(tmp_path / "20200101T000001-a-999.npz", **rows, discount=[1.0, 1, 1])
    np.savez_compressed(
        tmp_path / "20200101T000002-a-2.npz", **rows, **flags, is_terminal=flags["is_last"]
    )
    episodes = load_episodes(tmp_path, strict=True)
    assert [(e.length, e.ending, e.discount[-1]) for e in episodes] == [
        (2, "termination", 0),
        (2, "truncation", 1),
        (2, "termination", 0),
    ]
    assert next(sample_windows(episodes, 8, 2)).observation["image"].shape == (8, 2, 2, 2)
    assert envkit.check(fakes.ReplayEnvironment(tmp_path), steps=20).ok
    with pytest.raises(ValueError, match="episodes of unknown specs"):
        EpisodeRecorder(fakes.CountingEnvironment(), tmp_path)


class Explodes:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def huge(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("reward.npy", header.getvalue())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b""), "not a zip file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-400]), "not a zip file"),
        (huge, "has 0 bytes"),
    ],
)
def test_a_damaged_file_is_named_and_skipped_or_raises(tmp_path, damage, cause):
    path = record(tmp_path).paths[1]
    damage(path)
    with pytest.warns(UserWarning, match=f"{path.name}.*{cause}"):
        episodes = load_episodes(tmp_path)
    assert ([e["episode"][0] for e in episodes], list(episodes.damaged)) == ([0, 2], [path])
    with pytest.raises(DamagedEpisodeError, match=path.name):
        load_episodes(tmp_path, strict=True)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"step": np.array([Explodes()] * 5)}, "never loaded"),
        ({"step": [1]}, r"\[1, 5\] rows"),
        ({"step": np.ones((5, 2), int)}, "folder's have"),
        ({"more": np.ones((5, 2000))}, "past the limit of 10000 bytes. Raise max_bytes"),
    ],
)
def test_a_sound_file_is_never_passed_over(tmp_path, arrays, cause):
    path = record(tmp_path).paths[1]
    np.savez(path, **{**np.load(path), **arrays})
    with pytest.raises(DamagedEpisodeError, match=f"{path.name}.*{cause}"):
        load_episodes(tmp_path, max_bytes=10_000)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:100])


def scramble(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") - 6] ^= 255  # In the last array, before the index.
    path.write_bytes(data)


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("damage", [cut_short, scramble])
def test_whatever_vouches_for_a_folder_fails_on_a_damaged_file(tmp_path, damage, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    damage(path := record(tmp_path).paths[-1])
    for source in (tmp_path, load_episodes(tmp_path)):
        with pytest.raises(DamagedEpisodeError, match=path.name):
            find_divergence(source, fakes.CountingEnvironment(4))
        with pytest.raises(DamagedEpisodeError, match=path.name):
            export_minari(source, "count/zero-v0")
    assert not [*tmp_path.glob("minari/count/zero-v0")]
    assert main(["episodes", str(tmp_path)]) != 0


def test_damage_after_opening_is_skipped_too(tmp_path):
    episodes = record(tmp_path)
    episodes.paths[0].unlink()
    with pytest.warns(UserWarning, match="Skipping"):
        assert len(list(episodes)) == 2
    assert set(next(sample_windows(episodes, 30, 2, seed=0))["episode"].flat) == {1, 2}


def test_opening_reads_no_data(tmp_path):
    zeros = np.zeros((2, 2**23), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", image=zeros, action=[0, 0], reward=[0, 0])
    tracemalloc.start()
    assert load_episodes(tmp_path).lengths == [1]
    with pytest.raises(DamagedEpisodeError, match="max_bytes"):
        load_episodes(tmp_path, strict=True, max_bytes=2**23)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < zeros.nbytes / 20


def starts(episodes, **arguments):
    batch = next(sample_windows(episodes, 3000, 3, seed=0, **arguments))
    assert (np.diff(batch["step"]) == 1).all() and (np.diff(batch["episode"]) == 0).all()
    return collections.Counter(zip(batch["episode"][:, 0], batch["step"][:, 0], strict=True))


def test_windows_are_even_balanced_or_limited(tmp_path):
    episodes = record(tmp_path, 2)
    assert starts(episodes) == starts(tmp_path)
    even = {(episode, step): 500 for episode in (0, 1) for step in (0, 1, 2)}
    assert starts(episodes) == pytest.approx(even, rel=0.15)
    # Of five rows, three are too late for a window, or just in time for the last.
    balanced = {key: 900 if key[1] == 2 else 300 for key in even}
    assert starts(episodes, balance=True) == pytest.approx(balanced, rel=0.15)
    assert set(starts(episodes, capacity=6)) == {(0, 2), (1, 0), (1, 1), (1, 2)}
    assert set(starts(episodes[:1])) == {(0, 0), (0, 1), (0, 2)}
    with pytest.raises(ValueError, match="the longest has 5"):
        sample_windows(episodes, 1, 6)


def test_a_dreamer_folder_has_the_shared_keys_and_the_widest_dtypes(tmp_path):
    rows = {"x": np.ones(2), "action": np.ones(2)}
    np.savez(tmp_path / "1.npz", **rows, reward=np.float16([0, 1]), logprob=np.ones(2))
    np.savez(tmp_path / "2.npz", **rows, reward=np.float32([0, 1e6]))
    np.savez(tmp_path / "3.npz", action=np.ones(2), reward=np.ones(2))
    with pytest.raises(ValueError, match="3.npz: it has no array 'x'"):
        load_episodes(tmp_path)
    (tmp_path / "3.npz").unlink()
    episodes = load_episodes(tmp_path)
    assert (list(episodes.spec.observations), episodes[0]["logprob"].shape) == (["x"], (2,))
    assert field(fakes.ReplayEnvironment(episodes), "reward", 4) == [None, 1, None, 1e6]
