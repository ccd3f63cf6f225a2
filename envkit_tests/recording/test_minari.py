import numpy as np
import pytest

import envkit
from envkit import recording, specs
from envkit.testing import fakes
from envkit_tests.contract.cases_general import SPEC
from envkit_tests.trajectories import assert_same, rollout
from envkit_tests.versions import installed

pytestmark = pytest.mark.extras


@pytest.fixture(autouse=True)
def own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


@pytest.mark.parametrize("shape", [(40, 40, 3), (128,)])
def test_bytes_are_exact_or_refused(tmp_path, shape):
    import minari

    spec = SPEC._replace(observations={"screen": specs.BoundedArray(shape, np.uint8, 0, 255)})
    with recording.EpisodeRecorder(fakes.RandomEnvironment(spec, 3), tmp_path / "episodes") as env:
        rollout(env, 4)
    episodes = recording.load_episodes(tmp_path / "episodes")
    if str(installed("minari")) == "0.5.3":
        with pytest.raises(envkit.UnsupportedError, match="observations/screen.*lossy JPEG.*0.5.4"):
            recording.export_minari(episodes, "tests/bytes-v0")
        assert not minari.list_local_datasets()
    else:
        dataset = recording.export_minari(episodes, "tests/bytes-v0")
        assert_same(dataset[0].observations, episodes[0].observation)
        assert dataset.storage.metadata["jpeg_encoding"] is False


def test_minari_reads_back_every_value(tmp_path):
    import minari

    observations = {
        "walker/camera": specs.BoundedArray((40, 40, 3), np.int16, 0, 255),
        "pair": [specs.Array((), float), specs.DiscreteArray(4)],
        "none": specs.Array((0,), float),
        "words": specs.StringArray(()),
    }
    spec = SPEC._replace(observations=observations)
    source = fakes.RandomEnvironment(spec, 3, ending="termination")
    with recording.EpisodeRecorder(source, tmp_path / "episodes", seed=4) as env:
        rollout(env, 7)
    recording.export_minari(tmp_path / "episodes", "tests/mixed-v0", author="A test")
    dataset = minari.load_dataset("tests/mixed-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (2, 5)
    for ours, theirs in zip(recording.load_episodes(tmp_path / "episodes"), dataset, strict=True):
        assert_same(theirs.observations["walker.camera"], ours.observation["walker/camera"])
        assert_same(list(theirs.observations["pair"]), ours.observation["pair"])
        assert theirs.observations["words"] == ours.observation["words"].tolist()
        assert_same(theirs.actions, {key: rows[1:] for key, rows in ours.action.items()})
        assert_same(
            [theirs.rewards, theirs.infos["envkit"]["discount"]], [ours.reward[1:], ours.discount]
        )
    ends = [
        (e.terminations[-1], e.truncations[-1], e.infos["envkit"]["interrupted"][-1])
        for e in dataset
    ]
    assert ends == [(True, False, False), (False, True, True)]
    with pytest.raises(ValueError, match="already exists"):
        recording.export_minari(tmp_path / "episodes", "tests/mixed-v0")
    assert minari.load_dataset("tests/mixed-v0").total_episodes == 2
    with pytest.raises(ValueError, match="expected an id such as"):
        recording.export_minari(tmp_path / "episodes", "mixed")
