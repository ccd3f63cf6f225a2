"""The back end whose workers are Ray actors, on any number of machines."""

from __future__ import annotations

import collections
import contextlib
import os
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from envkit.batch.faults import WorkerError
from envkit.batch.workers import group
from envkit.batch.workers.backend import Backend, WorkerLink
from envkit.batch.workers.ray_session import SESSION, home_variable

# Actors that reserve no CPU can always be placed, so a second batch never waits for the first.
_OPTIONS = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
# An answer that is ready is fetched even after the deadline.
_LEAST_WAIT = 1.0
# Ray goes on placing new actors on a dead node until it has missed that node's heartbeats.
_MOST_PLACEMENTS = 3
# The seconds to wait for a node that has just joined to become known to the others.
_NODE_PATIENCE = 20.0


class BatchWorker:
    """The actor."""

    def __init__(self, home: str | None) -> None:
        if home is not None:
            os.environ[home_variable()] = home
        self._group = group.Group()

    def answer(self, request: bytes) -> bytes:
        return self._group.answer(request)


class _RayLink(WorkerLink):
    def __init__(
        self, members: range, ray: Any, options: Mapping[str, Any], node: str | None
    ) -> None:
        super().__init__(members)
        self._ray, self._options, self._node = ray, options, node
        self._insists_until = time.monotonic() + _NODE_PATIENCE
        self._pending: Any = None
        self._placements = 0
        self._place()

    def _place(self) -> None:
        self._require_ray()
        options = dict(self._options)
        if self._node is not None:
            strategy = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
            options["scheduling_strategy"] = strategy(self._node, soft=False)
        self._actor = self._ray.remote(**options)(BatchWorker).remote(SESSION.home)
        self._placements += 1

    def _node_may_be_new(self) -> bool:
        alive = (node["NodeID"] for node in self._ray.nodes() if node["Alive"])
        return time.monotonic() < self._insists_until and self._node in alive

    def attach(self, spec: Any, timeout: float) -> None:
        # From here on the members have state, which a new actor would lack.
        self._placements = _MOST_PLACEMENTS

    def _require_ray(self) -> None:
        # Any call into a Ray that has been shut down would start a new one.
        if not self._ray.is_initialized():
            raise WorkerError(self.members, "went with ray.shutdown()")

    def send(self, message: bytes) -> None:
        if not self._ray.is_initialized():
            return
        self._message, self._pending = message, self._actor.answer.remote(message)

    def receive(self, deadline: float, timeout: float) -> Any:
        self._require_ray()
        errors = self._ray.exceptions
        try:
            wait = max(deadline - time.monotonic(), _LEAST_WAIT)
            answer = self._ray.get(self._pending, timeout=wait)
        except errors.GetTimeoutError:
            raise self.silence(timeout) from None
        except errors.RayError as error:
            is_unplaced = isinstance(error, errors.ActorUnschedulableError)
            is_lost = is_unplaced or isinstance(error, errors.RayActorError)
            if is_lost and self._placements < _MOST_PLACEMENTS:
                if is_unplaced and self._node_may_be_new():
                    time.sleep(0.5)
                    self._placements -= 1
                else:
                    self._node = None
                self._place()
                self.send(self._message)
                return self.receive(deadline, timeout)
            raise WorkerError(self.members, f"was lost ({type(error).__name__})") from error
        return group.outcome(answer)

    def dismiss(self) -> None:
        if self._actor is not None:
            with contextlib.suppress(Exception):  # The user may have left this cluster.
                self.send(self.encode("close", ()))

    def end(self, deadline: float) -> None:
        actor, self._actor = self._actor, None
        if actor is None or not self._ray.is_initialized():
            return
        with contextlib.suppress(Exception):
            try:
                self._ray.wait([self._pending], timeout=max(deadline - time.monotonic(), 0))
            finally:
                self._ray.kill(actor)


class RayBackend(Backend):
    name = "ray"

    def __init__(self, address: str | None, options: Mapping[str, Any]) -> None:
        # Ray's own restarts would bring back an actor without its members.
        self._options = {**_OPTIONS, **options, "max_restarts": 0}
        self._places = options.keys() <= {"runtime_env"}
        self._placed: collections.Counter[str] = collections.Counter()
        self._ray = SESSION.acquire(address)

    def cores(self) -> int:
        return max(int(sum(self._node_cores().values())), 1)

    def _node_cores(self) -> dict[str, float]:
        nodes = (node for node in self._ray.nodes() if node["Alive"])
        return {node["NodeID"]: node["Resources"].get("CPU", 0) for node in nodes}

    def start(self, members: range) -> WorkerLink:
        node = self._emptiest_node() if self._places and self._ray.is_initialized() else None
        return _RayLink(members, self._ray, self._options, node)

    def _emptiest_node(self) -> str | None:
        """Left to Ray, actors that reserve nothing may all land on one node."""
        cores = self._node_cores()
        loads = {name: (self._placed[name] + 1) / count for name, count in cores.items() if count}
        if not loads:
            return None
        chosen = min(loads, key=loads.__getitem__)
        self._placed[chosen] += 1
        return chosen

    def wait(self, links: Sequence[_RayLink], patience: float) -> Collection[WorkerLink]:
        if not self._ray.is_initialized():
            return links
        pending = [link._pending for link in links]
        self._ray.wait(pending, timeout=patience)
        answered, _ = self._ray.wait(pending, num_returns=len(pending), timeout=0)
        return [link for link in links if link._pending in answered]

    def release(self) -> None:
        SESSION.release()
