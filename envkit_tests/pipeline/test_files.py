import json
import pathlib
import subprocess
import sys

import dm_env
import numpy as np
import pytest

import envkit
from envkit import Pipeline, transforms, wrappers
from envkit.core.registries import WRAPPERS
from envkit.testing import fakes
from envkit_tests.sources import Smooth

# Every later release must load this file, so it is never written again.
FIXTURE = pathlib.Path(__file__).with_name("format_1.json")


def test_the_first_format_gives_its_values():
    pipeline = Pipeline.load(FIXTURE)
    state, timestep = pipeline.observe(pipeline.init(), dm_env.restart([1, 0, 8]))
    # The file's mean is [0.5, 0, 2] and its variance [0.25, 1, 4], and it clips at 2.
    np.testing.assert_allclose(timestep.observation, [[0, 1], [0, 0], [0, 2]], atol=1e-6)
    state, action = pipeline.act(state, [0.25])
    state, timestep = pipeline.observe(state, dm_env.transition(-3.0, [0, 1, 0]))
    np.testing.assert_allclose(timestep.observation, [[1, -1], [0, 1], [2, -1]], atol=1e-6)
    assert (action.tolist(), timestep.reward, timestep.last()) == ([0.5], -1, True)


def test_a_switch_that_was_stored_as_null_is_off(tmp_path):
    document = json.loads(FIXTURE.read_text())
    document["layers"][0]["kwargs"]["clip"] = None
    (tmp_path / "a.json").write_text(json.dumps(document))
    pipeline = Pipeline.load(tmp_path / "a.json")
    assert pipeline.act(pipeline.init(), [3.0])[1] == 6


def test_loading_needs_no_simulator_and_no_extra():
    code = (
        f"import sys, envkit; envkit.Pipeline.load({str(FIXTURE)!r}); "
        "print({'gymnasium', 'yaml', 'array_api_compat', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_loads(tmp_path, encoding):
    (tmp_path / "a.json").write_text(FIXTURE.read_text().replace("\n", "\r\n"), encoding)
    assert repr(Pipeline.load(tmp_path / "a.json")) == repr(Pipeline.load(FIXTURE))


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda d: d.update(envkit_pipeline=2), "format 2.*Upgrade envkit"),
        (lambda d: d.update(envkit_pipeline="1"), "whole number"),
        (lambda d: d.clear(), "did not write it"),
        (lambda d: d.pop("spec"), "lacks the key 'spec'"),
        (lambda d: d["layers"][2].pop("statistics"), "lacks the key 'statistics'"),
        (lambda d: d["layers"][2]["statistics"].update(leaves={}), "needs statistics of"),
        (lambda d: d["layers"].pop(3), "do not give the specs"),
        (lambda d: d["layers"][0].update(name="os.system"), "no wrapper 'os.system'"),
        (lambda d: d["layers"][0].update(name="VideoWrapper"), "not made of transforms"),
        (lambda d: d["layers"][0].update(kwarg={}), "unknown key 'kwarg'"),
        (lambda d: d.update(layers=d["layers"] * 200), "at most 1000"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, damage, message):
    document = json.loads(FIXTURE.read_text())
    damage(document)
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"a.json cannot be loaded.*{message}"):
        Pipeline.load(tmp_path / "a.json")


def test_a_cut_file_is_refused(tmp_path):
    (tmp_path / "a.json").write_bytes(FIXTURE.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        Pipeline.load(tmp_path / "a.json")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.json cannot be written"):
        Pipeline.load(FIXTURE).save(tmp_path / "none" / "a.json")


class Negate(transforms.Transform):
    def __init__(self, spec):
        super().__init__(spec, spec)

    def apply(self, value, lead):
        return -value


def test_users_classes_are_saved_once_registered_and_functions_never(tmp_path, monkeypatch):
    env = wrappers.StatefulWrapper(fakes.CountingEnvironment(), Smooth, rate=0.25)
    env, path = wrappers.TransformWrapper(env, reward=Negate), tmp_path / "a.json"
    for kind in (Smooth, Negate):
        with pytest.raises(envkit.UnsupportedError, match=f"{kind.__name__}.* not registered"):
            Pipeline.of(env).save(path)
        monkeypatch.setitem(WRAPPERS, kind.__name__, kind)
    Pipeline.of(env).save(path)
    with pytest.raises(envkit.UnsupportedError, match=r"MapRewardWrapper .* holds a function"):
        Pipeline.of(wrappers.MapRewardWrapper(env, lambda reward: reward)).save(path)
    loaded = Pipeline.load(path).wrap(fakes.CountingEnvironment())
    assert [loaded.step(0).reward for _ in range(2)] == [None, -0.25]
    assert list(tmp_path.iterdir()) == [path]


class RandomGain(transforms.Transform):
    def __init__(self, spec):
        super().__init__(spec, envkit.specs.Array(spec.shape, spec.dtype))
        self.gain = np.random.default_rng().normal()

    def apply(self, value, lead):
        return value * self.gain


def with_random_gain():
    return wrappers.TransformWrapper(envkit.load("gym:Pendulum-v1"), observation=RandomGain)


def test_a_pipeline_that_would_load_with_other_values_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setitem(WRAPPERS, "RandomGain", RandomGain)
    with pytest.raises(envkit.UnsupportedError, match="other values"):
        Pipeline.of(with_random_gain()).save(tmp_path / "pipeline.json")
    assert not any(tmp_path.iterdir())


def test_members_that_give_other_values_are_not_one_pipeline():
    with pytest.raises(envkit.UnsupportedError, match="TransformWrapper"):
        Pipeline.of(envkit.batch.make(with_random_gain, 2))


def test_empty_statistics_are_not_saved(tmp_path):
    env = wrappers.NormalizeObservationWrapper(envkit.load("gym:Pendulum-v1"))
    with pytest.raises(envkit.UnsupportedError, match="empty"):
        Pipeline.of(env).save(tmp_path / "pipeline.json")


WITH_MASKS = pathlib.Path(__file__).with_name("format_1_masks.json")


def masks_seen(pipeline):
    state, seen = pipeline.init(), []
    for step_type, mask in enumerate([[1, 0], [0, 1]]):
        observation = {"board": [1, 1], "legal_actions": mask}
        state, timestep = pipeline.observe(state, dm_env.TimeStep(step_type, 0, 1, observation))
        seen.append(timestep.observation["legal_actions"].round(2).tolist())
    return seen


def test_a_stored_pipeline_goes_on_treating_masks_as_it_did(tmp_path):
    stored = Pipeline.load(WITH_MASKS)  # 0.2.0 normalised and delayed the mask.
    assert masks_seen(stored) == [[1, -1], [1, -1]]

    document = json.loads(WITH_MASKS.read_text())["layers"][0]["statistics"]
    (tmp_path / "statistics.json").write_text(json.dumps(document))
    statistics = wrappers.RunningStatistics.load(tmp_path / "statistics.json")
    env = fakes.Environment(stored.source_spec)
    env = wrappers.NormalizeObservationWrapper(env, statistics=statistics)
    env.reset()
    assert set(statistics.moments) == {"board", "legal_actions"}
    Pipeline.of(wrappers.ObservationDelayWrapper(env, 1)).save(tmp_path / "new.json")
    assert masks_seen(Pipeline.load(tmp_path / "new.json")) == [[1, 0], [0, 1]]
