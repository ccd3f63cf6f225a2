"""Ray contacts outside addresses by default, so it runs only where there is no outside."""

import os
import pathlib
import subprocess
import sys
import tempfile

import pytest

import envkit
from envkit import batch
from envkit_tests.batch.members import Walk


@pytest.mark.extras
@pytest.mark.parametrize("scenario", ["local", "cluster"])
def test_ray(scenario, tmp_path):
    # Ray's socket paths must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="r", ignore_cleanup_errors=True) as home:
        pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {name: text for name, text in os.environ.items() if "RAY_" not in name}
        environment.update(
            HOME=home,
            RAY_TMPDIR=home,
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
            PYTHONPATH=str(pathlib.Path(__file__).parents[3]),
        )
        unshare = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-r", "-n"]
        program = [sys.executable, "-m", "envkit_tests.batch.workers.ray_scenarios"]
        arguments = [os.readlink("/proc/self/ns/net"), scenario, tmp_path]
        log = tmp_path / "log"
        with log.open("w") as file:
            result = subprocess.run(
                unshare + program + arguments,
                env=environment,
                stdout=file,
                stderr=file,
                timeout=240,
            )
    assert result.returncode == 0, log.read_text()


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    before = dict(os.environ)
    with pytest.raises(envkit.MissingExtraError, match=r"\[ray\]"):
        batch.make(Walk, 2, "ray", address="local")
    assert dict(os.environ) == before
