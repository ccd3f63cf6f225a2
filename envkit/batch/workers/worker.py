"""The program that a worker process runs."""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
from typing import Any

from envkit.batch.workers import channel, group
from envkit.batch.workers.backend import GRACE

# How long a step may go on once nobody is waiting for it.
PATIENCE = 1.0
_STAY_AWAKE = 0.001


class _Dismissed(BaseException):
    """Breaks out of a member's step, past its `except Exception`."""


def _interrupt(*_: object) -> None:
    raise _Dismissed


def _watch(parent: int) -> None:
    """Ends this process after its parent, even if a member hangs."""
    while os.getppid() == parent:
        time.sleep(0.2)
    time.sleep(PATIENCE)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE - PATIENCE)
    os.killpg(0, signal.SIGKILL)


def _serve(members: group.Group, connection: socket.socket, memory: int) -> None:
    inputs = outputs = channel.Columns([])

    def step(body: bytes) -> list[Any]:
        rows, left = pickle.loads(body) if body else (None, ())
        # Copies, since a member may keep its action.
        given = [column.copy() for column in inputs.read(rows, left)]
        return outputs.write(rows, members.step(rows, given))

    incoming = select.poll()
    incoming.register(connection, select.POLLIN)
    while True:
        # Waking a core that has gone idle takes longer than most steps' bookkeeping.
        awake_until = time.monotonic() + _STAY_AWAKE
        while not incoming.poll(0) and time.monotonic() < awake_until:
            os.sched_yield()
        message = channel.receive_message(connection)
        kind, body = message[:1], message[1:]
        if kind == channel.STEP:
            try:
                left = step(body)
                answer = pickle.dumps((left, None)) if left else channel.DONE
            except Exception as error:
                answer = group.reply(None, error)
        elif kind == channel.ATTACH:
            spec, size, rows = pickle.loads(body)
            inputs, outputs = (part.rows(rows) for part in channel.share(memory, spec, size))
            answer = group.reply(None)
        else:
            answer = members.answer(body)
        channel.send_message(connection, answer)


def main() -> None:
    descriptor, memory, parent = map(int, sys.argv[2:])
    del sys.argv[1:]
    for inherited in (descriptor, memory):
        os.set_inheritable(inherited, False)
    with contextlib.suppress(AttributeError, OSError):
        # A worker that wakes must not push its parent off the core before the rest are woken.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()
    members = group.Group()
    with socket.socket(fileno=descriptor) as connection:
        connection.setblocking(True)
        try:
            with contextlib.suppress(EOFError, ConnectionError, _Dismissed):
                signal.signal(signal.SIGTERM, _interrupt)
                try:
                    _serve(members, connection, memory)
                finally:
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
        finally:
            members.close()
