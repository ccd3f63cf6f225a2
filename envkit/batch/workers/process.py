"""The back end whose workers are processes on this machine."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from multiprocessing import connection
from typing import Any

import cloudpickle

from envkit.batch.faults import WorkerError
from envkit.batch.workers import channel, group
from envkit.batch.workers.backend import Backend, WorkerLink
from envkit.batch.workers.worker import PATIENCE
from envkit.errors import UnsupportedError
from envkit.specs.environment import EnvironmentSpec

# A new interpreter: a fork would inherit the threads of JAX and the contexts of OpenGL, and
# multiprocessing's spawn would run the user's script a second time.
_PROGRAM = (
    "import sys; sys.path[:] = [p for p in sys.path if p]; import json; "
    "sys.path[:] = json.loads(sys.argv[1]); from envkit.batch.workers.worker import main; main()"
)
# An answer that is ready is taken even after the deadline.
_LEAST_WAIT = 0.25


def _fate(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


class _ProcessLink(WorkerLink):
    def __init__(self, members: range, backend: ProcessBackend) -> None:
        super().__init__(members)
        self._backend = backend
        # How long a message may wait to be read.
        self._later_timeout, self._timeout = backend.timeouts
        self._stuck = self._stepping = self._ended = False
        self._inputs = self._outputs = channel.Columns([])
        with contextlib.ExitStack() as on_failure:
            self._socket, theirs = socket.socketpair()
            on_failure.callback(self._socket.close)
            with theirs:
                shared = (theirs.fileno(), backend.memory())
                path = json.dumps([os.fspath(entry) for entry in sys.path])
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, path, *map(str, (*shared, os.getpid()))],
                    stdin=subprocess.DEVNULL,
                    pass_fds=shared,
                    # Ctrl-C then reaches the parent alone, which closes the members in order.
                    start_new_session=True,
                )
            on_failure.pop_all()

    def attach(self, spec: EnvironmentSpec, timeout: float) -> None:
        self._inputs, self._outputs = (
            part.rows(self.members) for part in self._backend.share(spec)
        )
        self.send(channel.ATTACH + cloudpickle.dumps((spec, self._backend.size, self.members)))
        self.receive(time.monotonic() + timeout, timeout)
        self._timeout = self._later_timeout

    def encode(self, method: str, arguments: tuple[Any, ...]) -> bytes:
        if method != "step":
            return channel.REQUEST + group.request(method, arguments)
        self._rows, columns = arguments
        left = self._inputs.write(self._rows, columns)
        return (
            channel.STEP + pickle.dumps((self._rows, left)) if left or self._rows else channel.STEP
        )

    def send(self, message: bytes) -> None:
        self._stepping = message[:1] == channel.STEP
        if len(message) > 1:  # Only a long message can block.
            self._socket.settimeout(self._timeout)
        try:
            channel.send_message(self._socket, message)
        except TimeoutError:
            self._stuck = True
        except ConnectionError:
            pass

    def receive(self, deadline: float, timeout: float) -> Any:
        if self._stuck:
            raise self.silence(self._timeout)
        self._socket.settimeout(max(deadline - time.monotonic(), _LEAST_WAIT))
        try:
            answer = channel.receive_message(self._socket)
        except (TimeoutError, EOFError, ConnectionError) as error:
            self._wait(0 if isinstance(error, TimeoutError) else PATIENCE * 5)
            if self._process.returncode is None:
                raise self.silence(timeout) from None
            raise WorkerError(self.members, _fate(self._process.returncode)) from None
        if answer == channel.DONE:
            return self._outputs.read(self._rows, ())
        result = group.outcome(answer)
        return self._outputs.read(self._rows, result) if self._stepping else result

    def dismiss(self) -> None:
        # Unlike `close`, this is seen even if a forked child holds a copy of the socket.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def end(self, deadline: float) -> None:
        if self._ended:
            return
        self._ended = True
        try:
            self._wait(min(PATIENCE, deadline - time.monotonic()))
            # A member stuck in Python code is interrupted by this, and still closed.
            self._process.terminate()
            self._wait(max(deadline - time.monotonic(), PATIENCE))
        finally:
            if self._process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
            self._inputs = self._outputs = channel.Columns([])

    def _wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(seconds, 0))


class ProcessBackend(Backend):
    name = "process"

    def __init__(self, size: int, timeout: float, startup_timeout: float) -> None:
        if os.name != "posix":
            raise UnsupportedError(
                "batch.make: backend='process' needs Linux or macOS. Use 'inline' or 'ray'."
            )
        self.size, self.timeouts = size, (timeout, startup_timeout)
        self._memory: int | None = None
        self._columns: tuple[channel.Columns, channel.Columns] | None = None

    def memory(self) -> int:
        """The one file that all workers map."""
        if self._memory is None:
            self._memory = channel.anonymous_file()
        return self._memory

    def share(self, spec: EnvironmentSpec) -> tuple[channel.Columns, channel.Columns]:
        if self._columns is None:
            self._columns = channel.share(self.memory(), spec, self.size)
        return self._columns

    def wait(self, links: Sequence[_ProcessLink], patience: float) -> Collection[WorkerLink]:
        by_socket = {link._socket: link for link in links}
        return [by_socket[item] for item in connection.wait(by_socket, patience)]  # type: ignore[index]

    def release(self) -> None:
        memory, self._memory, self._columns = self._memory, None, None
        if memory is not None:
            os.close(memory)

    @staticmethod
    def cores() -> int:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1

    def start(self, members: range) -> WorkerLink:
        return _ProcessLink(members, self)
