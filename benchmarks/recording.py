"""The memory that opening a folder takes, and the time that sampling does, against its size."""

import functools
import math
import os
import pathlib
import shutil
import tempfile
import time
import tracemalloc

import numpy as np

from benchmarks.timing import Result, interleaved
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
        # Kept: pathlib interns names, and a resize of that table would count in the peak.
        paths = recording.load_episodes(folder).paths
        assert len(paths) == count
        seconds = time.perf_counter() - started
        tracemalloc.start()
        recording.load_episodes(folder)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak, seconds


def pixels(folder, count, length):
    """Hard links to one episode of 64x64x3 frames, whose first line is noise."""
    folder.mkdir()
    image = np.zeros((length + 1, 64, 64, 3), np.uint8)
    image[:, 0] = np.random.default_rng(0).integers(256, size=image[:, 0].shape)
    zeros = np.zeros(length + 1, np.float32)
    np.savez_compressed(folder / "0.npz", image=image, action=zeros, reward=zeros)
    for index in range(1, count):
        os.link(folder / "0.npz", folder / f"{index}.npz")
    return recording.load_episodes(folder, scratch_directory=folder)


def warmed(episodes):
    """A function that draws 256 transitions, and the seconds that drawing every episode took."""
    draw = functools.partial(next, recording.sample_windows(episodes, 256, 2, seed=0))
    started = time.perf_counter()
    for _ in range(math.ceil(len(episodes) * (math.log(len(episodes)) + 7) / 256)):
        draw()
    return draw, time.perf_counter() - started


def sampling():
    shapes = {"10,000": (20, 500), "100,000": (200, 500), "1,000,000": (2000, 500)}
    shapes["one episode of 25,000"] = (1, 25_000)
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        if shutil.disk_usage(folder).free < 15e9:
            raise SystemExit(f"Sampling needs 15 GB in {folder}. Set TMPDIR to a larger disk.")
        warm = {
            name: warmed(pixels(pathlib.Path(folder, name), *shape))
            for name, shape in shapes.items()
        }
        times = interleaved({name: draw for name, (draw, _) in warm.items()}, calls=10)
    small, medium, large, long = shapes
    for name, base in ((medium, small), (large, medium), (long, small)):
        yield Result(
            f"256 transitions from {name} pixel steps against {base}, time",
            times[name] / times[base],
            at_most=3,
            detail=f"({times[name] * 1e3:.1f} ms against {times[base] * 1e3:.1f} ms, "
            f"after {warm[name][1]:.1f} s of warming)",
        )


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
    yield from sampling()
