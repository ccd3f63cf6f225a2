"""Seeded runs give the values that they gave in 0.1.0."""

import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest

from envkit_tests.pinned import scenarios

HERE = pathlib.Path(__file__).parent
RELEASE = "63b397b"
# Written by the release, from `checksums`. Never write it again; a corrected result is edited.
STORED = HERE / "checksums.json"


def checksums(scenario):
    """For each leaf, a sum in which every element has a weight of its own."""
    return {
        name: float(values.astype(float) @ np.random.RandomState(0).uniform(1, 2, values.size))
        for name, values in scenarios.leaves(scenario).items()
    }


@pytest.mark.parametrize("name", scenarios.PLAIN)
def test_values_are_those_stored(name):
    # Not to the bit, since processors and versions of NumPy round differently.
    expected = json.loads(STORED.read_text())[name]
    assert checksums(scenarios.PLAIN[name]) == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_every_wrapper_of_the_release_has_a_scenario():
    runs = {**scenarios.PLAIN, **scenarios.SIMULATED}.values()
    used = {wrapper.__name__ for run in runs for wrapper in getattr(run, "wrappers", ())}
    # These three write files, and hand every value on as it is.
    used |= {"VideoWrapper", "MujocoVideoWrapper", "RetroMovieWrapper"}
    assert set(json.loads(STORED.read_text())["wrappers of the release"]) - used == set()


def values_under(root, path):
    variables = {**os.environ, "PYTHONPATH": str(root)}
    command = [sys.executable, HERE / "scenarios.py", path]
    printed = subprocess.check_output(command, env=variables, text=True)
    assert str(root / "envkit") in printed
    with np.load(path) as arrays:
        return {name: arrays[name].tobytes() for name in arrays}


@pytest.mark.extras
def test_values_equal_the_releases_bit_for_bit(tmp_path):
    """Both run here, on the same simulators. It needs the git history."""
    root = HERE.parents[1]
    archive = subprocess.check_output(["git", "archive", RELEASE, "envkit"], cwd=root)
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    then = values_under(tmp_path, tmp_path / "then.npz")
    now = values_under(root, tmp_path / "now.npz")
    assert len(then) > 500
    assert [name for name in {**then, **now} if then.get(name) != now.get(name)] == []
