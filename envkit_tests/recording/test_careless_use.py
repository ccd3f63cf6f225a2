import enum
import json
import tracemalloc

import numpy as np
import pytest

import envkit
from envkit import recording, specs, wrappers
from envkit.testing import fakes
from envkit_tests.trajectories import rollout

NUMBER = specs.Array((), float)


class Key(str, enum.Enum):
    POSITION = "position"


class Slot(enum.IntEnum):
    LEFT = 3


def random(observations, length=3):
    spec = specs.make_environment_spec(fakes.CountingEnvironment())
    return fakes.RandomEnvironment(spec._replace(observations=observations), length)


def test_enum_keys_come_back_from_every_file(tmp_path):
    spec = {Key.POSITION: {Slot.LEFT: NUMBER}}
    env = wrappers.NormalizeObservationWrapper(
        recording.EpisodeRecorder(random(spec), tmp_path), [Key.POSITION]
    )
    rollout(env, 4)
    (episode,) = recording.load_episodes(tmp_path, strict=True)
    assert episode.observation[Key.POSITION][Slot.LEFT] is episode["position/3"]
    envkit.Pipeline.of(env).save(tmp_path / "pipeline.json")
    assert envkit.Pipeline.load(tmp_path / "pipeline.json").replay(episode).length == 3


def test_statistics_with_the_old_names_of_enum_keys_load(tmp_path):
    leaf = {"weight": 5, "shape": [], "mean": [2], "variance": [1]}
    (path := tmp_path / "s.json").write_text(
        json.dumps({"version": 1, "leaves": {"Key.POSITION": leaf}})
    )
    statistics = wrappers.RunningStatistics.load(path)
    wrappers.NormalizeObservationWrapper(random({Key.POSITION: NUMBER}), statistics=statistics)
    assert statistics.moments["position"].mean == 2


@pytest.mark.parametrize(("high", "accepted"), [(2**31 - 1, True), (9, False)])
def test_a_folder_whose_specs_have_an_integers_limits_as_bounds(tmp_path, high, accepted):
    def stack():
        leaves = {"n": specs.Array((), np.int32), "x": specs.BoundedArray((), float, 0, 1)}
        return wrappers.ConcatObservationWrapper(random(leaves))

    rollout(recording.EpisodeRecorder(stack(), tmp_path), 4)
    # As 0.1.0 wrote it.
    text = (path := tmp_path / "envkit.json").read_text()
    path.write_text(text.replace('"-inf"', str(-high - 1)).replace('"inf"', str(high)))
    assert recording.load_episodes(tmp_path).spec.observations.maximum[0] == high
    if accepted:
        assert recording.find_divergence(tmp_path, stack()) is None
        rollout(recording.EpisodeRecorder(stack(), tmp_path), 4)
    else:
        with pytest.raises(envkit.SpecError, match="other specs"):
            recording.EpisodeRecorder(stack(), tmp_path)


@pytest.mark.parametrize(
    "rotate", [lambda p: p.rename(p.with_suffix(".old")), lambda p: p.write_text("")]
)
def test_metrics_go_on_counting_in_a_new_file(tmp_path, rotate):
    path = tmp_path / "metrics.jsonl"
    env = recording.EpisodeRecorder(
        random(NUMBER), tmp_path, callbacks=[recording.MetricsWriter(path)]
    )
    rollout(env, 8)
    rotate(path)
    rollout(env, 12)
    assert [json.loads(line)["episodes"] for line in path.read_text().splitlines()] == [3, 4, 5]


@pytest.mark.slow
def test_a_long_episode_is_in_memory_once(tmp_path):
    spec = specs.make_environment_spec(random(specs.Array((200_000,), np.uint8)))
    env = recording.EpisodeRecorder(fakes.Environment(spec, 999), tmp_path)
    tracemalloc.start()
    try:
        for _ in range(1000):
            env.step(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert recording.load_episodes(tmp_path).lengths == [999]
    assert peak < 1.4 * 200_000 * 1000


@pytest.mark.parametrize("version", ["1", None, True])
def test_a_version_that_is_no_number_is_not_called_newer(version):
    document = json.loads(specs.to_json(NUMBER)) | {"version": version}
    with pytest.raises(envkit.SpecError, match="expected the number 1"):
        specs.from_json(json.dumps(document))
