"""One episode file: a compressed npz, with a JSON note as its zip comment."""

from __future__ import annotations

import contextlib
import errno
import functools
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
_CHUNK_BYTES = 2**18


class DamagedEpisodeError(ValueError):
    """A file cannot be read as an episode. The message names it, and the cause."""


class UnfitEpisodeError(DamagedEpisodeError):
    """A file is sound, but is over a limit or is not such an episode. It is never skipped."""


class Contents(NamedTuple):
    """What a file holds, without the data: each array's shape and dtype, and the note."""

    headers: dict[str, tuple[tuple[int, ...], Any]]
    note: dict[str, Any]


def write(path: pathlib.Path, arrays: Mapping[str, Any], note: Mapping[str, Any]) -> None:
    # The lowest level is three times as fast as NumPy's.
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        # Dreamer takes every array to have a row per step, so the note cannot be one.
        archive.comment = json.dumps(note).encode()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def unfit(path: pathlib.Path, cause: str, fix: str = "Move it away.") -> UnfitEpisodeError:
    return UnfitEpisodeError(f"{path}: {cause}. {fix}")


class _File(io.BufferedReader):
    """Bounds the zip's index, which zipfile reads in one piece and turns into objects."""

    is_indexed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self.is_indexed and (size or 0) > _MAX_INDEX_BYTES:
            limit = f"the limit of {_MAX_INDEX_BYTES >> 20} MiB"
            raise unfit(pathlib.Path(self.name), f"its list of arrays is over {limit}")
        return super().read(size)


@contextlib.contextmanager
def _opened(path: pathlib.Path, max_bytes: int) -> Iterator[zipfile.ZipFile]:
    """Turns whatever a damaged file makes zipfile, zlib or NumPy raise into one kind of error."""
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            raise ValueError("it is not a regular file" if path.exists() else "it is gone")
        with _File(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            file.is_indexed = True
            _require_size(path, sum(entry.file_size for entry in archive.filelist), max_bytes)
            yield archive
    except (DamagedEpisodeError, MemoryError):
        raise
    except Exception as error:
        # A damaged index may ask for a seek before the start. Other such errors are the system's.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENOENT):
            raise
        raise DamagedEpisodeError(f"{path}: {error or type(error).__name__}") from None


def _require_size(path: pathlib.Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        cause = f"its arrays take {size} bytes, past the limit of {max_bytes} bytes"
        raise unfit(path, cause, "Raise max_bytes if that is right.")


def _header(path: pathlib.Path, name: str, member: IO[bytes]) -> tuple[Any, bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran's order, and its dtype."""
    version = npy.read_magic(member)
    if version not in _VERSIONS:
        raise unfit(path, f"{name!r} has the unknown npy format {version}")
    prefix = member.read(_VERSIONS[version][0])
    if (size := int.from_bytes(prefix, "little")) > _MAX_HEADER_BYTES:
        limit = f"the limit of {_MAX_HEADER_BYTES}"
        raise unfit(path, f"{name!r} has a header of {size} bytes, over {limit}")
    return _parsed(version, prefix + member.read(size))


# Parsing a header takes longer than reading a small array, and a folder has few different ones.
@functools.lru_cache(maxsize=1024)
def _parsed(version: tuple[int, int], header: bytes) -> Any:
    return _VERSIONS[version][1](io.BytesIO(header))


def _member(
    path: pathlib.Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, has_values: bool
) -> tuple[tuple[int, ...], np.dtype[Any], np.ndarray | None]:
    name = entry.filename.removesuffix(".npy")
    # zipfile puts no bound on what one read of bzip2 or LZMA unpacks.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise unfit(path, f"{name!r} has a compression that NumPy does not write", "Use deflate.")
    with archive.open(entry) as member:
        # In one read, since each costs as much as a small array.
        head = io.BytesIO(member.read(_CHUNK_BYTES if has_values else _MAX_HEADER_BYTES + 12))
        shape, is_fortran, dtype = _header(path, name, head)
        if dtype.kind not in "biufUS":
            raise unfit(path, f"{name!r} has dtype {dtype}; pickled objects are never loaded")
        size, stored = math.prod(shape) * dtype.itemsize, entry.file_size - head.tell()
        if size != stored or min(shape, default=0) < 0:
            raise ValueError(f"{name!r} has {stored} bytes, and its shape {shape} needs {size}")
        if not has_values:
            return shape, dtype, None
        data = bytearray(head.read())
        # zipfile tests the checksum as it reads the last byte.
        while len(data) < size and (chunk := member.read(_CHUNK_BYTES)):
            data += chunk
    return shape, dtype, np.ndarray(shape, dtype, data, order="F" if is_fortran else "C")


def _note(archive: zipfile.ZipFile) -> dict[str, Any]:
    return json.loads(archive.comment) if archive.comment.startswith(b"{") else {}


def inspect(path: pathlib.Path, max_bytes: int) -> Contents:
    """The note, and the header of `is_first` alone, which tells the number of rows."""
    with _opened(path, max_bytes) as archive:
        headers = {}
        if "is_first.npy" in archive.namelist():
            headers["is_first"] = _member(path, archive, archive.getinfo("is_first.npy"), False)[:2]
        return Contents(headers, _note(archive))


def read(
    path: pathlib.Path, max_bytes: int, only: Collection[str] | None = None
) -> tuple[dict[str, Any], Contents]:
    """Every array, or `only` some, and all headers. `max_bytes` is tested before any is read."""
    arrays, headers = {}, {}
    with _opened(path, max_bytes) as archive:
        for entry in archive.filelist:
            name = entry.filename.removesuffix(".npy")
            shape, dtype, array = _member(path, archive, entry, only is None or name in only)
            # An array of no bytes may still claim more rows than anything could go through.
            _require_size(path, math.prod(filter(None, shape)), max_bytes)
            headers[name] = shape, dtype
            if array is not None:
                arrays[name] = array
        return arrays, Contents(headers, _note(archive))
