import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow  # Each starts new interpreters.

SOURCE = """
from envkit.testing import fakes

class Failing(fakes.CountingEnvironment):
    def step(self, action):
        raise {}
"""


def status(folder, error, *words, reader=True):
    (folder / "mine.py").write_text(SOURCE.format(error))
    read, write = os.pipe()
    os.close(read)
    try:
        command = [sys.executable, "-u", "-m", "envkit", *words]
        output = subprocess.DEVNULL if reader else write
        return subprocess.run(command, cwd=folder, stdout=output, timeout=60).returncode
    finally:
        os.close(write)


@pytest.mark.parametrize("error", ["BrokenPipeError", "FileNotFoundError", "SystemExit(0)"])
def test_a_simulators_own_error_is_a_failure(tmp_path, error):
    assert status(tmp_path, error, "run", "mine:Failing") == 1


def test_a_reader_that_has_gone_changes_no_status_and_loses_no_file(tmp_path):
    run = ["run", "gym:CartPole-v1", "--episodes"]
    assert status(tmp_path, "ValueError", "check", "mine:Failing", reader=False) == 1
    assert status(tmp_path, "", *run, "1000000000", reader=False) == 0
    assert status(tmp_path, "", *run, "3", "--csv", "log.csv", reader=False) == 0
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 4
