"""The memory that opening a folder takes, against the size of its index and of its data."""

import os
import pathlib
import tempfile
import time
import tracemalloc

from benchmarks.timing import Result
from envkit import recording, specs
from envkit.specs.environment import with_default_rewards
from envkit.testing import fakes


def opened(count, values):
    """Peak bytes and seconds to open `count` episodes of 10 steps of `values` floats."""
    spec = with_default_rewards(specs.Array((values,), float), specs.DiscreteArray(2))
    with tempfile.TemporaryDirectory() as folder:
        with recording.EpisodeRecorder(fakes.RandomEnvironment(spec, 10), folder) as environment:
            for _ in range(11):
                environment.step(0)
        (path,) = pathlib.Path(folder).glob("*.npz")
        for index in range(count - 1):
            os.link(path, path.with_name(f"20200101T000000-{index:032x}-11.npz"))
        started = time.perf_counter()
        assert len(recording.load_episodes(folder)) == count
        seconds = time.perf_counter() - started
        tracemalloc.start()
        recording.load_episodes(folder)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak, seconds


def run():
    few, (small, _), (large, seconds) = (
        opened(1000, 10)[0],
        opened(10_000, 10),
        opened(10_000, 10_000),
    )
    detail = f"({large / 1e6:.1f} MB and {seconds:.1f} s for 8.8 GB of arrays)"
    yield Result(
        "10,000 episodes, 1,000 times the data, memory", large / small, at_most=1.1, detail=detail
    )
    yield Result("10 times the episodes, memory", small / few, at_most=10)
