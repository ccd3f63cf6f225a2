"""A pickled snapshot resumes exactly in a new process, in a stack that was given another seed."""

import os
import pathlib
import subprocess
import sys

import pytest

import envkit
from envkit_tests.core import resuming
from envkit_tests.versions import refused_before


def assert_resumes(group, folder):
    for hash_seed, step in (("1", "stop"), ("2", "resume")):
        result = subprocess.run(
            [sys.executable, "-m", resuming.__name__, step, group, folder / "snapshots"],
            cwd=pathlib.Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stderr[-3000:]
    verdicts = [line for line in result.stdout.splitlines() if line.endswith(("exact", "differs"))]
    assert verdicts == [f"{name} is exact" for name in resuming.GROUPS[group]()]


@pytest.mark.slow
def test_classic_tasks_wrappers_and_batches(tmp_path):
    assert_resumes("core", tmp_path)


@pytest.mark.extras
def test_bsuite_atari_and_minigrid(tmp_path):
    assert_resumes("suites", tmp_path)


@pytest.mark.extras
@refused_before("mujoco", "3.5")
def test_mujoco(tmp_path):
    envkit.load("control:cartpole:swingup").snapshot()  # An old MuJoCo refuses here.
    assert_resumes("mujoco", tmp_path)
