"""Writes files so that a reader sees the whole of one or nothing."""

from __future__ import annotations

import contextlib
import os
import pathlib
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO


def partial_name(path: pathlib.Path) -> pathlib.Path:
    """A hidden name beside `path`, with a suffix that no reader looks for."""
    return path.with_name(f".{os.urandom(16).hex()}.partial")


@contextlib.contextmanager
def atomic_write(path: pathlib.Path, replace: bool = True) -> Iterator[BinaryIO]:
    """Yields a file that becomes `path`, on disk, if the block ends without an error.

    Without `replace`, a file that is there by then stays, and this one is dropped.
    """
    path = path.resolve()  # A link stays one, and its target is replaced.
    partial, handled = partial_name(path), sys.exc_info()[1]
    if not path.parent.is_dir():  # Or the error would name the hidden file.
        raise FileNotFoundError(f"{path} cannot be written: there is no folder {path.parent}.")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            with contextlib.suppress(OSError):
                partial.chmod(path.stat().st_mode)
            partial.replace(path)
        else:
            publish_new(partial, path)
    except Exception as error:
        # zipfile, cut off in a write, hides Ctrl-C behind an error of its own.
        if isinstance(error.__context__, KeyboardInterrupt) and error.__context__ is not handled:
            raise error.__context__ from None
        raise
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


def locked(path: pathlib.Path) -> contextlib.AbstractContextManager[Any]:
    """Keeps other writers of `path` waiting, in any process, by a hidden file beside it."""
    import filelock  # It takes 30 ms to import, which only a log's writer pays.

    return filelock.FileLock(path.with_name(f".{path.name}.lock")).acquire(poll_interval=0.002)


def append_line(path: pathlib.Path, line: bytes) -> None:
    """Adds all of `line`, or nothing. A last line that was left open is ended first."""
    with path.open("ab+", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        left = line if file.read(1) in (b"", b"\n") else b"\n" + line
        try:
            while left:
                left = left[file.write(left) :]
        except BaseException:
            file.truncate(size)
            raise


def require_format(found: object, known: int) -> None:
    """Refuses the format number of a stored file, unless it is the known one."""
    if type(found) not in (int, float):
        raise ValueError(f"its format must be a number, got {found!r:.20}")
    if found != known:
        raise ValueError(f"it has format {found!r:.20}; upgrade envkit")
