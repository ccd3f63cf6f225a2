"""Sampling from more data than the memory budget holds."""

import collections
import copy
import errno
import itertools
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from envkit import models
from envkit.recording import load_episodes, npz, sample_windows

FORK = multiprocessing.get_context("fork")


def write(folder, count=6, width=16, has_text=True):
    """Plain Dreamer files of different lengths. Returns their arrays."""
    rng, written = np.random.default_rng(0), []
    for index in range(count):
        rows = 5 + index % 7
        arrays = {
            "image": np.asfortranarray(rng.integers(256, size=(rows, width, 3), dtype=np.uint8)),
            "text": np.array(["é" * (index % 3 + row) for row in range(rows)]),
            "nothing": np.zeros((rows, 0)),
            "action": rng.random(rows).astype(">f4"),
            "reward": rng.random(rows),
        }
        if not has_text:
            del arrays["text"]
        np.savez_compressed(folder / f"{index:05}.npz", **arrays)
        written.append(arrays)
    return written


def sample(episodes, written, seed=0, size=50):
    """Finds each window, by its first reward, in the arrays that were written."""
    places = {x: (arrays, row) for arrays in written for row, x in enumerate(arrays["reward"])}
    batches = sample_windows(episodes, size, 3, seed=seed)
    for batch in itertools.islice(batches, 3):
        for row in range(size):
            arrays, start = places[batch["reward"][row, 0]]
            for name, array in arrays.items():
                assert np.array_equal(batch[name][row], array[start : start + 3]), name
    return batch["reward"].tolist()


@pytest.fixture
def reads(monkeypatch):
    """How often each file has been decompressed."""
    counts, read = collections.Counter(), npz.read

    def counting(path, max_bytes, only=None):
        counts.update([path.name] * (only is None))
        return read(path, max_bytes, only)

    monkeypatch.setattr(npz, "read", counting)
    return counts


def in_child(function):
    child = FORK.Process(target=function)
    child.start()
    return child


def exit_code(child):
    child.join(60)
    child.kill()
    return child.exitcode


def open_files(folder, pid="self"):
    links = [os.path.realpath(entry.path) for entry in os.scandir(f"/proc/{pid}/fd")]
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize("memory_bytes", [0, 1500, 2**28])
def test_each_episode_is_read_once_and_windows_do_not_depend_on_the_budget(
    tmp_path, reads, memory_bytes
):
    written = write(tmp_path, has_text=False)
    episodes = load_episodes(tmp_path, memory_bytes=memory_bytes)
    found = sample(episodes, written)
    sample(episodes[2:], written[2:], seed=1)
    assert list(reads.values()) == [1] * 6
    assert found == sample(tmp_path, written)


@pytest.mark.parametrize("memory_bytes", [0, 2**28])
def test_a_batch_is_the_callers_own(tmp_path, memory_bytes):
    written = write(tmp_path, 1)
    episodes = load_episodes(tmp_path, memory_bytes=memory_bytes)
    for array in next(sample_windows(episodes, 1, 5)).values():
        array[...] = 0
    episodes[0]["image"][...] = 0
    sample(episodes, written)


@pytest.mark.parametrize(("capacity", "has_file"), [(None, True), (200, False)])
def test_memory_stays_within_the_budget_and_one_episode_as_a_run_grows(
    tmp_path, capacity, has_file
):
    image, rows = np.ones((100, 10**4), np.uint8), np.arange(100)
    options = {"memory_bytes": 5e6, "scratch_directory": tmp_path}
    batches = sample_windows(tmp_path, 4, 2, seed=0, capacity=capacity, **options)
    tracemalloc.start()
    for index in range(30):
        np.savez(
            tmp_path / f"{index:02}.npz", image=image * index, action=rows * 0 + index, reward=rows
        )
        for batch in itertools.islice(batches, 3):
            assert (batch["image"][..., -1] == batch["action"]).all()
            assert batch["action"].min() >= index - (2 if capacity else index)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 5.5e6 and peak < 8.5e6
    assert bool(open_files(tmp_path)) == has_file


@pytest.mark.slow
def test_many_episodes_need_few_file_descriptors(tmp_path):
    written = write(tmp_path, 300)

    def work():
        limit = max(map(int, os.listdir("/proc/self/fd"))) + 10
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        sample(load_episodes(tmp_path, memory_bytes=0), written, size=400)

    assert exit_code(in_child(work)) == 0


@pytest.mark.slow
def test_forked_workers_unpack_for_each_other(tmp_path, reads):
    written = write(tmp_path, 40, width=4096, has_text=False)
    episodes = load_episodes(tmp_path, memory_bytes=0)
    workers = [in_child(lambda seed=seed: sample(episodes, written, seed, 99)) for seed in range(3)]
    assert list(map(exit_code, workers)) == [0, 0, 0]
    sample(episodes, written, seed=9)
    assert not reads


def test_a_worker_killed_as_it_writes_harms_no_other(tmp_path):
    written = write(tmp_path, width=4096, has_text=False)
    episodes = load_episodes(tmp_path, memory_bytes=0)

    def work():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        sample(episodes, written)

    assert exit_code(in_child(work)) == -signal.SIGXFSZ
    sample(episodes, written, seed=1)


def test_threads_and_pickles(tmp_path):
    written = write(tmp_path, 40, width=4096)
    episodes = load_episodes(tmp_path, memory_bytes=10**5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: sample(episodes, written, seed), range(4)))
    sample(copy.deepcopy(episodes), written)
    pickled = pickle.dumps(episodes)
    assert len(pickled) < 10**4
    sample(pickle.loads(pickled), written)


def test_no_room_is_an_error_that_names_the_folder_and_loses_nothing(tmp_path):
    written = write(tmp_path, width=4096)

    def work():
        episodes = load_episodes(tmp_path, memory_bytes=0, scratch_directory=tmp_path)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
        with pytest.raises(OSError, match=f"unpacked in {tmp_path}.*scratch_directory") as caught:
            sample(episodes, written)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert caught.value.errno == errno.EFBIG and not episodes.damaged
        sample(episodes, written)

    assert exit_code(in_child(work)) == 0


@pytest.mark.parametrize("chosen_by", ["argument", "TMPDIR"])
@pytest.mark.slow
def test_the_file_is_where_the_user_chose_and_a_kill_leaves_nothing(tmp_path, chosen_by):
    write(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    argument = str(scratch) if chosen_by == "argument" else None
    program = f"""
from envkit.recording import load_episodes, sample_windows
episodes = load_episodes({str(tmp_path)!r}, memory_bytes=0, scratch_directory={argument!r})
print(len(next(sample_windows(episodes, 9, 2))["reward"]), flush=True)
input()
"""
    variables = {**os.environ, **({} if argument else {"TMPDIR": str(scratch)})}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], env=variables, **pipes) as process:
        assert process.stdout.readline() == b"9\n"
        assert open_files(scratch, process.pid)
        process.kill()
    assert not list(scratch.iterdir())


def test_the_file_goes_with_the_episodes(tmp_path):
    written = write(tmp_path)
    episodes = load_episodes(tmp_path, memory_bytes=0, scratch_directory=tmp_path)
    sample(episodes, written)
    assert open_files(tmp_path)
    del episodes
    assert not open_files(tmp_path)


def test_bad_budgets_are_refused(tmp_path):
    with pytest.raises(ValueError, match="memory_bytes must be"):
        load_episodes(tmp_path, memory_bytes=-1)
    with pytest.raises(FileNotFoundError, match="missing"):
        load_episodes(tmp_path, scratch_directory=tmp_path / "missing")


def unchanged(history, actions):
    raise AssertionError("Only starts are drawn.")


@pytest.mark.parametrize("memory_bytes", [0, 10**6, 2**28])
def test_recorded_starts_keep_to_the_budget(tmp_path, memory_bytes):
    written = write(tmp_path, 40, width=4096)
    episodes = load_episodes(tmp_path, memory_bytes=memory_bytes)
    tracemalloc.start()
    simulated = models.SimulatedEnvironment(
        unchanged, episodes.spec, 4, num_frames=2, starts=episodes, windows="random", seed=0
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory_bytes + 1.5e6  # The images take 3.4 MB.
    windows = {
        arrays["image"][row : row + 2].tobytes(): arrays["text"][row : row + 2].tolist()
        for arrays in written
        for row in range(len(arrays["text"]) - 2)
    }
    for environment in (simulated, pickle.loads(pickle.dumps(simulated))):
        for _ in range(20):
            environment.reset()
            history = environment.history
            found = [windows[image.tobytes()] for image in history["image"]]
            assert found == history["text"].tolist()
