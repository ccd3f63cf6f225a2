import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios

import gymnasium
import pytest

from envkit.cli.main import main
from envkit.recording import find_divergence, load_episodes

OWN = """
import dm_env
from envkit.testing import fakes

print("chatter")

def sound(length=5):
    return fakes.CountingEnvironment(length)

class Broken(fakes.CountingEnvironment):
    def _generate_fake_reward(self):
        return 1
"""


@pytest.fixture
def envkit(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(line, status=0):
        result = main(line.split())
        output = capsys.readouterr()
        assert result == status, output
        return output.err if status == 2 else output.out

    return call


def test_run_is_seeded_capped_and_takes_suite_arguments(envkit, tmp_path):
    lines = envkit("run gym:CartPole-v1 --episodes 2 --seed 1 --csv log.csv").splitlines()
    assert lines[:-1] == envkit("run gym:CartPole-v1 --episodes=2 --seed=1").splitlines()[:-1]
    assert "actions       ()     int32    discrete, 2 values" in lines
    assert lines[-1].endswith("steps a second")
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 3
    output = envkit(
        "run gym:CartPole-v1 sutton_barto_reward=True --step-limit 3 --raw --episodes 1"
    )
    assert "episode 1: return 0, 3 steps (the --step_limit cap)" in output and "int64" in output


@pytest.mark.parametrize("batch", ["", "--batch 3", "--batch 2 --backend process"])
def test_what_run_prints_is_what_it_records(envkit, batch):
    output = envkit(f"run gym:CartPole-v1 --episodes 6 --seed 0 --record data {batch}")
    printed = sorted(int(line.split()[4]) for line in output.splitlines() if line[:8] == "episode ")
    assert len(printed) == 6 and printed == sorted(load_episodes("data").lengths)
    assert find_divergence("data") is None
    summary = envkit("episodes data")
    assert "termination 6" in summary and f"{sum(printed) / 6:g}" in summary


@pytest.mark.extras
def test_videos_and_plots(envkit, tmp_path):
    envkit("run bsuite:catch/0 --episodes 2 --record data --video")
    envkit("episodes data --plot plot.png --video last.gif")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "last.gif").read_bytes().startswith(b"GIF")
    assert sorted(os.listdir("data/videos")) == ["episode_0001.mp4", "episode_0002.mp4"]
    envkit("run gym:CartPole-v1 --episodes 1 --record film --video --seed 0")
    assert find_divergence("film") is None


def test_inspect_and_list(envkit):
    assert (
        "CanonicalSpecWrapper\n  actions: (1,) float32 -2 to 2 -> (1,) float32 -1 to 1\n"
        in envkit("inspect gym:Pendulum-v1")
    )
    assert {"gym", "control", "bsuite"} <= set(envkit("list").split())
    listed = envkit("list gym").split()
    assert listed == sorted(listed) and {"gym:CartPole-v1", "gym:Hopper-v5"} <= set(listed)
    assert set(listed) < {f"gym:{name}" for name in gymnasium.registry}


def test_check_takes_a_module_or_a_file(envkit, tmp_path):
    (tmp_path / "own_world.py").write_text(OWN)
    report = json.loads(envkit("check own_world:Broken --json --steps 9", status=1))
    assert [(p["layer"], p["path"]) for p in report["problems"]] == [("Broken", "reward")]
    assert envkit("check own_world.py:sound length=2 --steps 30").startswith(
        "OK: 30 steps, 9 episodes"
    )
    assert "Did you mean 'sound'" in envkit("check own_world:sond", status=2)
    assert envkit("check gym:CartPole-v1 --steps 60").startswith("OK")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run", "Name an environment"),
        ("run gym:Cartpol-v1", "Did you mean 'CartPole-v1'"),
        ("run gmy:CartPole", "Did you mean 'gym'"),
        ("run gym:CartPole-v1 --episdes 1", "Did you mean: episodes"),
        ("run gym:CartPole-v1 --episodes 0", "episodes"),
        ("run gym:CartPole-v1 --seed x", "seed"),
        ("run gym:CartPole-v1 gravity", "KEY=VALUE"),
        ("run gym:CartPole-v1 gravity=1", "takes no argument 'gravity'"),
        ("run gym:CartPole-v1 --backend process", "Add --batch"),
        ("list nothing", "no suite 'nothing'"),
        ("episodes nowhere", "no folder"),
        ("episodes .", "holds no episodes"),
    ],
)
def test_a_mistake_gets_one_line(envkit, line, message):
    (error,) = envkit(line, status=2).splitlines()
    assert error.startswith("envkit: error: ") and message in error


def test_help(envkit):
    for command in envkit("--help").split("\n\n")[1].splitlines():
        name = command.split()[0]
        assert envkit(f"{name} --help").startswith(f"usage: envkit {name} ")


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not():
    command = [sys.executable, "-m", "envkit", "run", "gym:CartPole-v1"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"0/3 " in os.read(reader, 4096)
    os.close(reader), os.close(terminal)


def test_a_factory_with_no_seed_is_reseeded_and_its_bug_is_a_failure(envkit, tmp_path, capsys):
    (tmp_path / "plain_world.py").write_text(
        "import envkit\ndef make(): return envkit.load('gym:CartPole-v1')\ndef bug(): int('x')"
    )
    runs = [envkit("run plain_world:make --seed 0").splitlines()[:-1] for _ in range(2)]
    assert runs[0] == runs[1]
    assert main(["run", "plain_world:bug"]) == 1
    assert "(plain_world.py, line 3; see --traceback)" in capsys.readouterr().err
    assert "importable module 'plian_world'" in envkit("run plian_world:make", status=2)
