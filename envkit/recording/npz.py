"""One episode file: a compressed npz, with a JSON note as its zip comment."""

from __future__ import annotations

import contextlib
import io
import json
import math
import pathlib
import zipfile
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from envkit._files import atomic_write

# For each npy version, the bytes that give the header's length, and the header's reader.
_VERSIONS = {(1, 0): (2, npy.read_array_header_1_0), (2, 0): (4, npy.read_array_header_2_0)}
# NumPy has the same limit, but applies it once it has read the header.
_MAX_HEADER_BYTES = 10_000
_MAX_INDEX_BYTES = 2**21


class DamagedEpisodeError(ValueError):
    """A file cannot be read as an episode. The message names it, and the cause."""


class Contents(NamedTuple):
    """What a file holds, without the data: each array's shape and dtype, and the note."""

    headers: dict[str, tuple[tuple[int, ...], Any]]
    note: dict[str, Any]

    @property
    def nbytes(self) -> int:
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in self.headers.values())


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


class _File(io.BufferedReader):
    """Bounds the zip's index, which zipfile reads in one piece and turns into objects."""

    is_indexed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self.is_indexed and (size or 0) > _MAX_INDEX_BYTES:
            raise ValueError(
                f"its list of arrays is over the limit of {_MAX_INDEX_BYTES >> 20} MiB"
            )
        return super().read(size)


@contextlib.contextmanager
def _opened(path: pathlib.Path) -> Iterator[zipfile.ZipFile]:
    with naming(path):
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise ValueError("it is not a regular file")
        with _File(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            file.is_indexed = True
            yield archive


def _header(name: str, member: IO[bytes]) -> tuple[tuple[int, ...], Any]:
    version = npy.read_magic(member)
    if version not in _VERSIONS:
        raise ValueError(f"{name!r} has the unknown npy format {version}")
    width, read_header = _VERSIONS[version]
    prefix = member.read(width)
    size = int.from_bytes(prefix, "little")
    if size > _MAX_HEADER_BYTES:
        raise ValueError(
            f"{name!r} has a header of {size} bytes, over the limit of {_MAX_HEADER_BYTES}"
        )
    shape, _, dtype = read_header(io.BytesIO(prefix + member.read(size)))
    return shape, dtype


def _contents(archive: zipfile.ZipFile, max_bytes: int) -> Contents:
    headers, total = {}, 0
    for entry in archive.infolist():
        name = entry.filename.removesuffix(".npy")
        # zipfile puts no bound on what one read of bzip2 or LZMA unpacks.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r} has a compression that NumPy does not write; use deflate")
        with archive.open(entry) as member:
            shape, dtype = _header(name, member)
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
    return read(path, max_bytes, only=())[1]


def read(
    path: pathlib.Path, max_bytes: int, only: Collection[str] | None = None
) -> tuple[dict[str, Any], Contents]:
    """Every array, or `only` some, allocated after all headers have been held to `max_bytes`."""
    with _opened(path) as archive:
        contents, arrays = _contents(archive, max_bytes), {}
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if only is not None and name not in only:
                continue
            with archive.open(entry) as member:
                array = npy.read_array(member, allow_pickle=False)
                member.read()  # The checksum is tested at the end.
            arrays[name] = np.asarray(array)
        return arrays, contents
