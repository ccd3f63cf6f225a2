"""A small file, or a small argument, cannot make envkit take much memory."""

import contextlib
import json
import os
import tracemalloc
import zipfile

import dm_env
import numpy as np
import pytest

from envkit import SpecError, specs
from envkit.recording import DamagedEpisodeError, NStepTransitions, load_episodes
from envkit_tests.recording.test_reading import record


@contextlib.contextmanager
def refused(kind, message):
    tracemalloc.start()
    try:
        with pytest.raises(kind, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def long_header(archive):
    header = b"\x93NUMPY\x02\x00" + (2**24).to_bytes(4, "little") + b" " * 2**24
    archive.writestr("a.npy", header, zipfile.ZIP_DEFLATED)


def many_entries(archive):
    for index in range(4_500):
        archive.writestr(f"{index:0460}", b"")


def bzip2(archive):
    archive.writestr("a.npy", bytes(2**24), zipfile.ZIP_BZIP2)


def deep_comment(archive):
    archive.comment = b'{"a":' + b"[" * 65_000


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (long_header, "header of 16777216 bytes, over the limit of 10000"),
        (many_entries, "list of arrays is over the limit of 2 MiB"),
        (bzip2, "compression that NumPy does not write"),
        (deep_comment, "a.npz"),
    ],
)
def test_an_episode_files_headers(tmp_path, fill, cause):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        fill(archive)
    with refused(DamagedEpisodeError, cause):
        load_episodes(tmp_path, strict=True)


def test_the_limit_on_the_list_of_arrays_is_not_one_on_their_values(tmp_path):
    text = np.array(["a", "".join(np.random.default_rng(0).choice(list("abcdef"), 2**20))])
    np.savez(tmp_path / "a.npz", text=text, action=[0, 0], reward=[0, 0])
    assert load_episodes(tmp_path)[0]["text"][1] == text[1]


@pytest.mark.parametrize("name", ["a.npz", "envkit.json"])
def test_a_pipe_is_not_waited_for(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with refused(ValueError, f"{name}.*not a regular file"):
        load_episodes(tmp_path, strict=True)


@pytest.mark.parametrize("pattern", ["envkit.json", "runs/*.json"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: os.truncate(path, 2**25 + 1), "over the limit of 32 MiB"),
        (lambda path: path.write_text("[" * 10**5), "nested too deeply"),
        (lambda path: path.write_text("[]"), "not a JSON object"),
    ],
)
def test_json_files(tmp_path, pattern, damage, cause):
    record(tmp_path)
    (path,) = tmp_path.glob(pattern)
    damage(path)
    with refused(ValueError, f"{path.name} cannot be read.*{cause}"):
        _ = load_episodes(tmp_path)[0].run


def test_specs_that_are_too_large_together(tmp_path):
    record(tmp_path)
    document = json.loads((tmp_path / "envkit.json").read_text())
    leaf = {"type": "BoundedArray", "shape": [2**27], "dtype": "int8", "minimum": 0, "maximum": 1}
    hot = {"type": "OneHotArray", "num_values": 2**27, "dtype": "int8"}
    document["info"]["spec"] = {"type": "dict", "items": [["a", leaf], ["b", hot]]}
    (tmp_path / "envkit.json").write_text(json.dumps(document))
    with refused(ValueError, "one row is over the limit of 268435456 elements"):
        load_episodes(tmp_path)


def test_n_step_buffers():
    image, number = np.zeros((512, 512), np.uint8), specs.Array((), float)
    spec = specs.EnvironmentSpec(specs.Array(image.shape, np.uint8), number, number, number)
    steps = NStepTransitions(spec, n=8191)  # 8,192 images are 2 GiB, and there are three numbers.
    with refused(SpecError, "NStepTransitions: 8192 timesteps .* over 2 GiB"):
        steps.add(None, dm_env.restart(image))
