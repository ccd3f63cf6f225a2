"""Real processes that share a folder, are killed, and run out of room."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

from envkit.recording import load_episodes

PRELUDE = """
import os, resource, signal, sys
from envkit import recording, specs
from envkit.specs.environment import with_default_rewards
from envkit.testing import fakes
spec = with_default_rewards(specs.Array((3000,), float), specs.DiscreteArray(2))
source = fakes.RandomEnvironment(spec, 4)
"""
FOR_EVER = """
metrics = recording.MetricsWriter(sys.argv[1] + "/metrics.jsonl")
env = recording.EpisodeRecorder(source, sys.argv[1], callbacks=[metrics])
for _ in range(20_000):
    if env.step(0).last():
        os.write(1, b".")
"""
NO_ROOM = """
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
env = recording.EpisodeRecorder(source, sys.argv[1])
for _ in range(9):
    env.step(0)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
for attempt in (lambda: env.step(0), env.reset):
    try:
        attempt()
    except OSError:
        print(len(recording.load_episodes(sys.argv[1], strict=True)), len(os.listdir(sys.argv[1])))
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
env.close()
"""


@pytest.mark.slow
def test_killed_processes_lose_no_finished_episode(tmp_path):
    command = [sys.executable, "-c", PRELUDE + FOR_EVER, str(tmp_path)]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) for _ in range(4)]
    finished = 0
    try:
        for worker, wait in zip(workers, np.random.default_rng(0).random(4) / 30, strict=True):
            assert worker.stdout.read(1) == b"."
            time.sleep(wait)
            worker.kill()
            finished += 1 + len(worker.communicate()[0])
    finally:
        for worker in workers:
            worker.kill()
    episodes = list(load_episodes(tmp_path, strict=True))
    # A worker may die between writing an episode and saying so.
    assert finished <= len(episodes) <= finished + len(workers)
    assert {(episode.length, episode.ending) for episode in episodes} == {(4, "truncation")}
    lines = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [line["episodes"] for line in lines] == list(range(1, len(lines) + 1))


@pytest.mark.slow
def test_an_episode_that_found_no_room_is_written_later(tmp_path):
    command = [sys.executable, "-c", PRELUDE + NO_ROOM, str(tmp_path)]
    # One episode, envkit.json and runs/: no half file is left.
    assert subprocess.check_output(command, text=True, timeout=60) == "1 3\n1 3\n"
    assert [episode.ending for episode in load_episodes(tmp_path, strict=True)] == [
        "truncation"
    ] * 2
