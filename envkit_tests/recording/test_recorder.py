import copy
import functools
import json
import pickle
import re

import dm_env
import numpy as np
import pytest
import tree
from hypothesis import given

import envkit
from envkit import recording, specs, wrappers
from envkit.recording import EpisodeRecorder, load_episodes
from envkit.specs import Array, BoundedArray
from envkit.testing import fakes, strategies
from envkit_tests.sources import field, observing, paying
from envkit_tests.trajectories import assert_same, rollout


def test_numpy_reads_a_file_as_dreamer_would(tmp_path):
    env = EpisodeRecorder(
        fakes.CountingEnvironment(2, ending="termination"), tmp_path, precision=32
    )
    env.reset(), env.step(1), env.step(0)
    (path,) = tmp_path.glob("*.npz")
    assert re.fullmatch(r"\d{8}T\d{6}-[0-9a-f]{32}-3\.npz", path.name)
    with np.load(path) as file:
        assert {name: (file[name].dtype.name, file[name].tolist()) for name in file} == {
            "episode": ("int32", [0, 0, 0]),
            "step": ("int32", [0, 1, 2]),
            "action": ("int32", [0, 1, 0]),
            "reward": ("float32", [0, 1, 2]),
            "discount": ("float32", [1, 1, 0]),
            "is_first": ("bool", [True, False, False]),
            "is_last": ("bool", [False, False, True]),
            "is_terminal": ("bool", [False, False, True]),
        }


@given(strategies.environment_specs())
def test_any_spec_round_trips(tmp_path_factory, spec):
    folder, source = tmp_path_factory.mktemp("any"), fakes.RandomEnvironment(spec, 3)
    run = rollout(EpisodeRecorder(source, folder), 4)
    (episode,) = episodes = load_episodes(folder, strict=True)
    assert specs.diff(spec, episodes.spec, names=True) == []

    def stacked(values):
        return tree.map_structure(lambda *rows: np.stack(rows), *values)

    assert_same(episode.observation, stacked([t.observation for t in run]))
    assert_same(tree.map_structure(lambda rows: rows[1:], episode.action), stacked(source.actions))
    assert_same(rollout(fakes.ReplayEnvironment(folder, strict=True), 4), run)


def test_reserved_and_awkward_keys_never_overwrite_data(tmp_path):
    keys = ["reward", "action", "is_last", "observation/reward", "a/b", "file", ""]
    value = {key: float(number) for number, key in enumerate(keys)} | {
        "a": {"b": 9.0},
        "text": "hé",
    }
    script = [dm_env.restart(value), dm_env.truncation(-5, value)]
    field(EpisodeRecorder(fakes.ScriptedEnvironment(script), tmp_path), "reward", 2)
    (episode,) = load_episodes(tmp_path)
    assert tree.map_structure(lambda rows: rows[1].item(), episode.observation) == value
    assert episode["reward"].tolist() == [0, -5]


def test_the_three_endings_and_callbacks(tmp_path):
    called = []
    for source in (paying([1], [0]), paying([2], [0.9])):
        field(EpisodeRecorder(source, tmp_path, callbacks=[called.append]), "reward", 2)
    with EpisodeRecorder(paying([3, 4, 5]), tmp_path, callbacks=[called.append]) as env:
        env.reset(), env.reset(), env.step(0), env.reset(), env.step(0), env.step(0)
    with EpisodeRecorder(paying([3, 4]), tmp_path, keep_interrupted=False) as env:
        env.reset(), env.step(0)
    assert [(e.ending, e.episode_return, e.discount[-1]) for e in load_episodes(tmp_path)] == [
        ("termination", 1, 0),
        ("truncation", 2, 0.9),
        ("interrupted", 3, 1),
        ("interrupted", 7, 1),
    ]
    assert [(e.path.exists(), e["reward"][1]) for e in called] == [(True, 1), (True, 2)]


@pytest.mark.parametrize(
    ("dtype", "value", "precision", "stored"),
    [(float, 70000.0, 16, "float16"), (float, 1e39, 32, "float32"), (int, 2**15, 16, "int16")],
)
def test_overflow_is_an_error_and_earlier_steps_are_kept(tmp_path, dtype, value, precision, stored):
    source = observing({"x": Array((), dtype)}, {"x": 1}, {"x": 2}, {"x": value})
    env = EpisodeRecorder(source, tmp_path, precision=precision)
    with pytest.raises(
        ValueError, match=f"EpisodeRecorder: observation/x: .* does not fit in {stored}"
    ):
        field(env, "reward", 3)
    assert [(e.ending, e["x"].tolist()) for e in load_episodes(tmp_path)] == [
        ("interrupted", [1, 2])
    ]


def test_rounded_values_replay_within_their_real_specs(tmp_path):
    spec = {"x": BoundedArray((), float, 0, 0.3), "image": Array((1,), np.uint8)}
    source = observing(spec, {"x": 0.3, "image": [255]})
    field(EpisodeRecorder(source, tmp_path, precision=16), "reward", 2)
    assert [load_episodes(tmp_path)[0][key].dtype for key in spec] == [np.float16, np.uint8]
    assert specs.validate(spec, fakes.ReplayEnvironment(tmp_path).reset().observation)["x"] == 0.3


def test_info_entries(tmp_path):
    infos = [{}, {"success": False}, {"success": True, "score": 7}]
    env = EpisodeRecorder(
        paying([0, 0], infos=infos), tmp_path / "a", info_keys=["success", "score"]
    )
    field(env, "reward", 3)
    np.testing.assert_equal(
        load_episodes(tmp_path / "a")[0].info, {"success": [0, 0, 1], "score": [0, np.nan, 7]}
    )
    typed = {"success": Array((), bool)}
    field(
        EpisodeRecorder(paying([0, 0], infos=infos), tmp_path / "b", info_keys=typed), "reward", 3
    )
    replay = fakes.ReplayEnvironment(tmp_path / "b")
    assert_same(
        [(replay.step(0), replay.get_info())[1]["success"] for _ in range(3)], [False, False, True]
    )
    with pytest.warns(UserWarning, match="sucess"):
        field(EpisodeRecorder(paying([0]), tmp_path / "c", info_keys=["sucess"]), "reward", 2)


def test_the_run_is_noted(tmp_path):
    rollout(EpisodeRecorder(envkit.make_environment("gym:CartPole-v1", seed=3), tmp_path / "a"), 60)
    run = load_episodes(tmp_path / "a")[0].run
    assert (run["name"], run["seed"], run["versions"]["numpy"]) == (
        "gym:CartPole-v1",
        3,
        np.__version__,
    )
    assert repr(envkit.from_config(run["config"])) == run["stack"]
    assert json.loads((tmp_path / "a" / "envkit.json").read_text())["format"] == 1
    field(EpisodeRecorder(paying([1]), tmp_path / "b", seed=9), "reward", 2)
    run = load_episodes(tmp_path / "b")[0].run
    assert (run["config"], run["seed"]) == (None, 9) and "ScriptedEnvironment" in run[
        "config_error"
    ]


def test_other_specs_are_refused_with_the_diff(tmp_path):
    EpisodeRecorder(fakes.CountingEnvironment(), tmp_path)
    with pytest.raises(ValueError, match=r"observations/step: \(\) int64 any -> \(\) int32 any"):
        EpisodeRecorder(wrappers.SinglePrecisionWrapper(fakes.CountingEnvironment()), tmp_path)
    with pytest.raises(ValueError, match="precision: None -> 16"):
        EpisodeRecorder(fakes.CountingEnvironment(), tmp_path, precision=16)


@pytest.mark.parametrize("clone", [pickle.dumps, copy.deepcopy])
def test_a_recorder_refuses_to_be_copied(tmp_path, clone):
    env = wrappers.StepLimitWrapper(EpisodeRecorder(fakes.CountingEnvironment(), tmp_path))
    with pytest.raises(envkit.UnsupportedError, match="EpisodeRecorder writes files"):
        clone(env)


def test_metrics_carry_on_after_a_restart_and_half_a_line(tmp_path):
    for prefix in ("train", "test", "train"):
        metrics = recording.MetricsWriter(tmp_path, prefix, action_repeat=2)
        field(EpisodeRecorder(paying([1, 2]), tmp_path, callbacks=[metrics]), "reward", 3)
        with metrics.path.open("a") as file:
            file.write('{"step": 9')
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()[::2]
    assert list(map(json.loads, lines)) == [
        {"step": 4, "train/return": 3, "train/length": 2, "episodes": 1},
        {"step": 4, "test/return": 3, "test/length": 2, "episodes": 1},
        {"step": 8, "train/return": 3, "train/length": 2, "episodes": 2},
    ]


def test_an_error_inside_leaves_no_gap_and_a_refused_action_ends_nothing(tmp_path):
    source = wrappers.SinglePrecisionWrapper(observing(Array((), int), 0, 1, 2, 2**40, 4))
    env = EpisodeRecorder(source, tmp_path)
    env.reset(), env.step(0)
    with pytest.raises(ValueError, match="action"):
        env.step(7)
    env.step(0)
    with pytest.raises(ValueError, match="does not fit"):
        env.step(0)
    assert env.step(0).first()
    (episode,) = load_episodes(tmp_path)
    assert (episode.ending, episode.observation.tolist()) == ("interrupted", [0, 1, 2])


def test_a_failing_callback_does_not_skip_the_next(tmp_path):
    called = []
    env = EpisodeRecorder(paying([1]), tmp_path, callbacks=[lambda _: 1 / 0, called.append])
    with pytest.raises(ZeroDivisionError):
        field(env, "reward", 2)
    assert len(called) == len(load_episodes(tmp_path)) == 1


@pytest.mark.parametrize("backend", [None, "inline", "process"])
def test_a_step_limit_above_the_recorder_is_a_truncation_on_disk_at_once(tmp_path, backend):
    metrics = recording.MetricsWriter(tmp_path)
    record = functools.partial(EpisodeRecorder, directory=tmp_path, callbacks=[metrics])
    if backend is None:
        env, action = wrappers.StepLimitWrapper(record(fakes.CountingEnvironment()), 2), 0
    else:
        batch = envkit.batch.make(fakes.CountingEnvironment, 1, backend, wrappers=[record])
        env, action = batch.wrap(wrappers.StepLimitWrapper, 2), [0]
    with env:
        for _ in range(6):
            env.step(action)
        assert [(e.ending, e.length) for e in load_episodes(tmp_path)] == [("truncation", 2)] * 2
    assert len(metrics.path.read_text().splitlines()) == len(load_episodes(tmp_path)) == 2
