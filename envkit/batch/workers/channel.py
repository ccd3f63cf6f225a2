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
from envkit.specs.structure import Structure
from envkit.specs.timesteps import STEP_TYPE

# A message's first byte. A bare STEP says that everything is in shared memory, and so does DONE.
REQUEST, ATTACH, STEP, DONE = b"r", b"a", b"s", b"d"
# Begins any longer message, before its length.
_LONG = b"+"
_HEAD = struct.Struct("!cQ")
_ALIGNMENT = 64
# A closed peer must be an OSError even where the user has restored SIGPIPE's default.
_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


def send_message(connection: socket.socket, message: bytes) -> None:
    if len(message) == 1:
        connection.send(message, _FLAGS)
    else:
        connection.sendall(_HEAD.pack(_LONG, len(message)) + message, _FLAGS)


def receive_message(connection: socket.socket) -> bytes:
    """The next message. The two sides take turns, so nothing can follow it."""
    if (part := connection.recv(256)) and part[:1] != _LONG:
        return part
    data = bytearray()
    while part:
        data += part
        if len(data) >= _HEAD.size and len(data) == _HEAD.size + _HEAD.unpack_from(data)[1]:
            return bytes(data[_HEAD.size :])
        part = connection.recv(2**16)
    raise EOFError


def anonymous_file() -> int:
    """Memory without a name, which the system frees with its last user, however that one ends."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("envkit-batch")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Columns:
    """Shared arrays for a list of leaves. Strings have no fixed size, so messages carry them."""

    def __init__(self, arrays: list[Any]) -> None:
        self.arrays = arrays

    def rows(self, members: range) -> Columns:
        """Views of one worker's share."""
        share = slice(members.start, members.stop)
        return Columns([None if array is None else array[share] for array in self.arrays])

    def write(self, rows: list[int] | None, columns: Sequence[Any]) -> list[Any]:
        """Writes these rows, or all, and returns the columns that are left for the message."""
        left = []
        for array, column in zip(self.arrays, columns, strict=True):
            if array is None:
                left.append(column)
            else:
                array[rows or ...] = column
        return left

    def read(self, rows: list[int] | None, left: Sequence[Any]) -> list[Any]:
        """These rows, or all. They may be views, which the next step overwrites."""
        others = iter(left)
        return [next(others) if array is None else array[rows or ...] for array in self.arrays]


def share(descriptor: int, spec: EnvironmentSpec, count: int) -> tuple[Columns, Columns]:
    """Lays out the argument and the result of `Group.step` in a file, for a whole batch."""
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
