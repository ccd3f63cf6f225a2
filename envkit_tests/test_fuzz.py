"""Mutated files give a result or a clear error, and never a crash.

FUZZ_ROUNDS makes a longer run.
"""

import copy
import json
import os
import pathlib
import random
import shutil
import warnings

import pytest

import envkit
from envkit import recording, specs
from envkit.testing import fakes

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
FOLDER = pathlib.Path(__file__).parent / "recording" / "format_1"
ODD = [
    None,
    True,
    -1,
    0,
    2**70,
    1e400,
    float("nan"),
    0.5,
    "",
    "inf",
    "a/b",
    [],
    {},
    [[]],
    [1, [2]],
    {"a": 1},
]
CONFIG = {
    "environment": "gym:Pendulum-v1",
    "kwargs": {"g": 9.0},
    "seed": 1,
    "wrappers": [
        {"name": "frame_stacking", "kwargs": {"num_frames": 2, "padding": "zero"}},
        {"name": "CastWrapper", "kwargs": {"dtype": "float16", "fields": ["reward"]}},
        {"name": "RewardObservationWrapper", "kwargs": {"key": "r"}},
        {"name": "FilterObservationWrapper", "kwargs": {"keys": ["r"]}},
        "single_precision",
    ],
}


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], (dict, list)):
            yield from places(node[key])


def mutated(document, rng):
    document = copy.deepcopy(document)
    everywhere = list(places(document))
    (parent, key), (donor, other) = rng.choice(everywhere), rng.choice(everywhere)
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(rng.choice([*ODD, *[donor[other]] * 5]))
    return json.dumps(document)


def outcomes(attempt):
    """Both outcomes must occur, or the mutations test nothing."""
    found = set()
    for seed in range(ROUNDS):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                attempt(random.Random(seed))
            found.add("read")
        except ValueError:
            found.add("refused")
    assert found == {"read", "refused"}


def test_spec_json():
    document = json.loads((FOLDER / "envkit.json").read_text())["spec"]

    def attempt(rng):
        spec = specs.from_json(mutated(document, rng))
        if not specs.equal(spec, specs.from_json(specs.to_json(spec))):
            pytest.fail(f"{spec} does not survive a second trip")

    outcomes(attempt)


def test_configs(tmp_path):
    def attempt(rng):
        (tmp_path / "stack.json").write_text(mutated(CONFIG, rng))
        envkit.from_config(tmp_path / "stack.json").close()

    outcomes(attempt)


def test_episode_files_never_give_other_data(tmp_path):
    shutil.copy(FOLDER / "envkit.json", tmp_path)
    good = recording.load_episodes(FOLDER)[0]

    def attempt(rng):
        data = bytearray(good.path.read_bytes())
        start = rng.randrange(len(data))
        data[start : start + rng.choice([1, 1, 4])] = rng.randbytes(rng.choice([1, 1, 1, 0]))
        (tmp_path / "a.npz").write_bytes(data)
        (episode,) = recording.load_episodes(tmp_path, strict=True)
        assert {k: v.tolist() for k, v in episode.items()} == {
            k: v.tolist() for k, v in good.items()
        }

    outcomes(attempt)


def test_a_folders_metadata(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    document = json.loads((FOLDER / "envkit.json").read_text())

    def attempt(rng):
        (tmp_path / "envkit.json").write_text(mutated(document, rng))
        fakes.ReplayEnvironment(recording.load_episodes(tmp_path, strict=True)).reset()

    outcomes(attempt)
