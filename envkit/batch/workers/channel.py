"""What passes between a batch and a worker process: messages on a socket, arrays in memory."""

from __future__ import annotations

import math
import mmap
import os
import socket
import struct
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit.specs.environment import EnvironmentSpec
from envkit.specs.step_types import STEP_TYPE
from envkit.specs.structure import Structure

# A message's first byte. A bare STEP says that everything is in shared memory.
REQUEST, ATTACH, STEP = b"r", b"a", b"s"
_LENGTH = struct.Struct("!Q")
_ALIGNMENT = 64


def send_message(connection: socket.socket, message: bytes) -> None:
    # A closed peer must be an OSError even where the user has restored SIGPIPE's default.
    connection.sendall(_LENGTH.pack(len(message)) + message, getattr(socket, "MSG_NOSIGNAL", 0))


def receive_message(connection: socket.socket) -> bytes:
    """The next message. The two sides take turns, so nothing can follow it."""
    parts, count, total = [], 0, None
    while total is None or count < total:
        part = connection.recv(2**16)
        if not part:
            raise EOFError
        parts.append(part)
        count += len(part)
        if total is None and count >= _LENGTH.size:
            total = _LENGTH.size + _LENGTH.unpack_from(b"".join(parts))[0]
    return b"".join(parts)[_LENGTH.size :]


def anonymous_file() -> int:
    """Memory without a name, which the system frees with its last user, however that one ends."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("envkit-batch")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Columns:
    """Shared arrays for a list of leaves. Strings have no fixed size, so messages carry them."""

    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = arrays

    def write(self, columns: Sequence[Any]) -> list[Any]:
        """Returns the columns that are left for the message."""
        left = []
        for array, column in zip(self._arrays, columns, strict=True):
            if array is None:
                left.append(column)
            else:
                array[...] = column
        return left

    def read(self, left: Sequence[Any]) -> list[Any]:
        """Views, which the next step overwrites."""
        others = iter(left)
        return [next(others) if array is None else array for array in self._arrays]


def share(descriptor: int, spec: EnvironmentSpec, count: int) -> tuple[Columns, Columns]:
    """Lays out the argument and the result of `Group.step` in a file."""
    inputs = [Array((), bool), *Structure(spec.actions).leaves]
    outputs = Structure((STEP_TYPE, spec.rewards, spec.discounts, spec.observations)).leaves
    offsets = [0]
    for leaf in inputs + outputs:
        size = count * math.prod(leaf.shape) * leaf.dtype.itemsize
        offsets.append(offsets[-1] + (size // _ALIGNMENT + 1) * _ALIGNMENT)
    os.ftruncate(descriptor, offsets[-1])
    memory = mmap.mmap(descriptor, offsets[-1])
    arrays = [
        None if leaf.dtype.hasobject else np.ndarray((count, *leaf.shape), leaf.dtype, memory, at)
        for leaf, at in zip(inputs + outputs, offsets, strict=False)
    ]
    return Columns(arrays[: len(inputs)]), Columns(arrays[len(inputs) :])
