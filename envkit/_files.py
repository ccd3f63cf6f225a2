"""Writes files so that a reader sees the whole of one or nothing."""

from __future__ import annotations

import contextlib
import os
import pathlib
from collections.abc import Iterator
from typing import BinaryIO


def partial_name(path: pathlib.Path) -> pathlib.Path:
    """A hidden name beside `path`, with a suffix that no reader looks for."""
    return path.with_name(f".{os.urandom(16).hex()}.partial")


@contextlib.contextmanager
def atomic_write(path: pathlib.Path, replace: bool = True) -> Iterator[BinaryIO]:
    """Yields a file that becomes `path`, on disk, if the block ends without an error.

    Without `replace`, a file that is there by then stays, and this one is dropped.
    """
    partial = partial_name(path)
    if not path.parent.is_dir():  # Or the error would name the hidden file.
        raise FileNotFoundError(f"{path} cannot be written: there is no folder {path.parent}.")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            partial.replace(path)
        else:
            publish_new(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    # The new name survives a power cut only once its folder is synced. Windows cannot.
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def publish_new(partial: pathlib.Path, path: pathlib.Path) -> bool:
    """Moves a finished file to `path`, unless that is taken, and says whether it did."""
    try:
        os.link(partial, path)
    except FileExistsError:
        return False
    except OSError:  # A file system without hard links.
        if path.exists():
            return False
        partial.replace(path)
    partial.unlink(missing_ok=True)
    return True
