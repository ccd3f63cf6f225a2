"""One episode file: a compressed npz, with a JSON note as its zip comment."""

from __future__ import annotations

import contextlib
import json
import math
import pathlib
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from envkit._files import atomic_write

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


class DamagedEpisodeError(ValueError):
    """A file cannot be read as an episode. The message names it, and the cause."""


class Contents(NamedTuple):
    """What a file holds, without the data: each array's shape and dtype, and the note."""

    headers: dict[str, tuple[tuple[int, ...], Any]]
    note: dict[str, Any]


def write(path: pathlib.Path, arrays: Mapping[str, Any], note: Mapping[str, Any]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        # Dreamer takes every array to have a row per step, so the note cannot be one.
        archive.comment = json.dumps(note).encode()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


@contextlib.contextmanager
def naming(path: pathlib.Path) -> Iterator[None]:
    """Turns whatever a damaged file makes zipfile, zlib or NumPy raise into one kind of error."""
    try:
        yield
    except (DamagedEpisodeError, MemoryError):
        raise
    except Exception as error:
        raise DamagedEpisodeError(f"{path}: {error or type(error).__name__}") from None


def _contents(archive: zipfile.ZipFile, max_bytes: int) -> Contents:
    headers, total = {}, 0
    for entry in archive.infolist():
        name = entry.filename.removesuffix(".npy")
        with archive.open(entry) as member:
            version = npy.read_magic(member)
            if version not in _HEADER_READERS:
                raise ValueError(f"{name!r} has the unknown npy format {version}")
            shape, _, dtype = _HEADER_READERS[version](member)
            stored = entry.file_size - member.tell()
        if dtype.kind not in "biufUS":
            raise ValueError(f"{name!r} has dtype {dtype}; pickled objects are never loaded")
        size = math.prod(shape) * dtype.itemsize
        # An array of no bytes may still claim more rows than anything could go through.
        total += max(size, math.prod(max(count, 1) for count in shape))
        if total > max_bytes:
            raise ValueError(
                f"{name!r} of shape {shape} takes the episode past the limit of {max_bytes} bytes; "
                "raise max_bytes if that is right"
            )
        if size != stored or min(shape, default=0) < 0:
            raise ValueError(f"{name!r} has {stored} bytes, and its shape {shape} needs {size}")
        headers[name] = (shape, dtype)
    note = json.loads(archive.comment) if archive.comment.startswith(b"{") else {}
    return Contents(headers, note)


def inspect(path: pathlib.Path, max_bytes: int) -> Contents:
    with naming(path), zipfile.ZipFile(path) as archive:
        return _contents(archive, max_bytes)


def read(path: pathlib.Path, max_bytes: int) -> tuple[dict[str, Any], Contents]:
    """Every array, allocated only after all headers have been held to `max_bytes`."""
    with naming(path), zipfile.ZipFile(path) as archive:
        contents, arrays = _contents(archive, max_bytes), {}
        for entry in archive.infolist():
            with archive.open(entry) as member:
                array = npy.read_array(member, allow_pickle=False)
                member.read()  # The checksum is tested at the end.
            arrays[entry.filename.removesuffix(".npy")] = np.asarray(array)
        return arrays, contents
