"""Recognises folders and files that look like episodes, and are something else."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import pathlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

_MAX_DEPTH, _MAX_ENTRIES, _MAX_FOLDERS = 4, 200, 50
# Each pattern is for a file's path within the folder.
_DATASETS = {
    "a Minari dataset": r"(data/)?main_data\.hdf5|(data/)?0/part-0\.(arrow|parquet)",
    "an RLDS or TensorFlow dataset": r"[^/]*\.tfrecord-\d+-of-\d+",
    "a Dopamine replay buffer": r"\$store\$_[^/]*",
    "a LeRobot dataset": r"data/chunk-\d+/[^/]*\.parquet",
}
_DATA_FILE = (
    r".*\.(hdf5|h5|tfrecords?(-\d+-of-\d+)?|parquet|arrow|npy|zarray|npz\.\w+|tar|tar\.gz|tgz|zip)"
)
# Time, the chunk's id, the next chunk's id or zeros, and the rows in use.
_CHUNK = re.compile(r"\d{8}T\d{6}(?:F\d+)?-\w{22}-(\w{22})-(\d+)\.npz")
_CHUNK_FIX = "A file must be one episode; DreamerV3's replay chunks are not"


class Finding(NamedTuple):
    """What a folder holds. Unless that is certain, a recorder may still be about to fill it."""

    cause: str
    is_certain: bool


def _files(directory: pathlib.Path) -> Iterator[str]:
    """Some of the files in and below the folder, nearest first. It may be a whole home folder."""
    folders = collections.deque([""])
    for _ in range(_MAX_FOLDERS):
        if not folders:
            return
        folder = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(directory / folder) as entries:
            for entry in sorted(itertools.islice(entries, _MAX_ENTRIES), key=lambda e: e.name):
                if not entry.is_dir():
                    yield folder + entry.name
                elif folder.count("/") < _MAX_DEPTH and entry.name[0] != ".":
                    folders.append(f"{folder}{entry.name}/")


def other_contents(directory: pathlib.Path) -> Finding | None:
    """What a folder with no episode files holds in their place, if it seems to be data."""
    files = list(_files(directory))
    reads = "envkit reads only npz episodes, its own or Dreamer's."
    for kind, pattern in _DATASETS.items():
        if any(re.fullmatch(pattern, file) for file in files):
            fix = " Convert it with recording.import_minari." * ("Minari" in kind)
            return Finding(f"It is {kind}, and {reads}{fix}", True)
    for file in files:
        if re.fullmatch(r".*/(envkit\.json|[^./][^/]*\.npz)", file):
            return Finding(f"Did you mean {(directory / file).parent}?", False)
    for kind, pattern in _DATASETS.items():
        for file in files:
            if re.fullmatch(f".*/({pattern})", file):
                return Finding(f"It has {kind} below it ({file}), and {reads}", False)
    for file in files:
        if re.fullmatch(_DATA_FILE, file):
            return Finding(f"It has {file}, and {reads}", False)
    return None


def require_one_episode(name: str, arrays: Mapping[str, Any], rows: int) -> None:
    """Refuses a file whose flags, or whose name, show it to be a stretch of a longer stream."""
    first, last = arrays.get("is_first"), arrays.get("is_last")
    chunk = _CHUNK.fullmatch(name)
    if chunk and int(chunk[2]) < rows:
        raise ValueError(f"only {chunk[2]} of its {rows} rows are in use. {_CHUNK_FIX}")
    if first is not None and np.count_nonzero(first[1:]):
        row = np.argmax(first[1:] != 0) + 1
        raise ValueError(f"it holds several episodes: another begins at row {row}. {_CHUNK_FIX}")
    if last is not None and np.count_nonzero(last[:-1]):
        row = np.argmax(last != 0)
        raise ValueError(f"it holds several episodes: one ends at row {row}. {_CHUNK_FIX}")
    if first is not None and not first[0]:
        raise ValueError(f"it begins in mid-episode: row 0 is not is_first. {_CHUNK_FIX}")
    if chunk and chunk[1].strip("0") and last is not None and not last[-1]:
        raise ValueError(f"it ends in mid-episode, and the next chunk goes on. {_CHUNK_FIX}")
