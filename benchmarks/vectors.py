"""Agent-ready batches of real tasks, beside Gymnasium's vector environments with no wrappers."""

import contextlib
import functools
import itertools
import multiprocessing
import os
import select
import socket
import time

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from benchmarks.timing import Result, cycling, interleaved, microseconds
from envkit import batch


class _ByHand:
    """The floor: a loop over the sources that checks nothing."""

    def __init__(self, name, size):
        self.sources = [gymnasium.make(name, disable_env_checker=True) for _ in range(size)]
        self.done = [True] * size

    def step(self, actions):
        actions = actions.tolist() if actions.ndim == 1 else actions.clip(-1, 1)
        observations, rewards = [], []
        for index, (source, action) in enumerate(zip(self.sources, actions, strict=True)):
            if self.done[index]:
                observation, reward, self.done[index] = source.reset()[0], 0.0, False
            else:
                observation, reward, terminated, truncated, _ = source.step(action)
                self.done[index] = terminated or truncated
            observations.append(observation)
            rewards.append(reward)
        return np.array(observations, np.float32), np.array(rewards, np.float32)


def _serve(name, size, connection, cycle):
    sources = _ByHand(name, size)
    for actions in itertools.cycle(cycle):
        awake_until = time.monotonic() + 0.001
        while not select.select([connection], [], [], 0)[0] and time.monotonic() < awake_until:
            os.sched_yield()
        if not connection.recv(1):
            return
        sources.step(actions)
        connection.send(b"d")


class _ByHandOnWorkers:
    """The floor on two cores: workers that are woken by a byte, and pass no values either way."""

    def __init__(self, name, model):
        rng, half = np.random.default_rng(0), model.size // 2
        cycle = [model.sample_actions(rng)[:half] for _ in range(64)]
        pairs = [socket.socketpair() for _ in range(2)]
        self.connections = [ours for ours, _ in pairs]
        for _, theirs in pairs:
            arguments = name, half, theirs, cycle
            multiprocessing.get_context("spawn").Process(target=_serve, args=arguments).start()

    def step(self, actions):
        for connection in self.connections:
            connection.send(b"s")
        for connection in self.connections:
            connection.recv(1)

    def close(self):
        for connection in self.connections:
            connection.close()


def _ours(name, size, workers=None):
    backend = "process" if workers else "inline"
    return batch.make(f"gym:{name}", size, backend, seed=0, workers=workers, agent_ready=True)


def _sync(name, size):
    vector = SyncVectorEnv([functools.partial(gymnasium.make, name)] * size)
    vector.reset(seed=0)
    return contextlib.closing(vector)


def _race(name, size, calls, targets):
    with (
        _ours(name, size) as inline,
        _ours(name, size, 2) as two,
        _sync(name, size) as sync,
        contextlib.closing(_ByHandOnWorkers(name, inline)) as two_by_hand,
    ):
        rivals = {"sync": sync, "inline": inline, "inline by hand": _ByHand(name, size)}
        rivals |= {"2 workers": two, "2 workers by hand": two_by_hand}
        times = interleaved({key: cycling(env, inline) for key, env in rivals.items()}, calls)
    for rival, target in zip(("inline", "2 workers"), targets, strict=True):
        case = f"{size} of {name}, {rival}, speed against SyncVectorEnv"
        detail = f"floor {times['sync'] / times[f'{rival} by hand']:.2f}x {microseconds(times)}"
        yield Result(case, times["sync"] / times[rival], target, detail=detail)


def _native():
    alone, source = (gymnasium.make_vec("CartPole-v1", 64) for _ in range(2))
    alone.reset(seed=0)
    ours = batch.from_gymnasium(source, seed=0)
    times = interleaved({"alone": cycling(alone, ours), "envkit": cycling(ours, ours)}, 200, 51)
    case = "from_gymnasium on CartPole's native vector of 64, time against it alone"
    yield Result(case, times["envkit"] / times["alone"], at_most=1.5, detail=microseconds(times))


def _crowded(name="HalfCheetah-v5", size=16):
    with _ours(name, size, 2) as two, _ours(name, size, 8) as eight:
        times = interleaved({"2": cycling(two, two), "8": cycling(eight, two)}, 30)
    yield Result(f"{size} of {name}, 8 workers, time against 2", times["8"] / times["2"])
    with _ours("CartPole-v1", 64, 2) as two, _ours("CartPole-v1", 64, 8) as eight:
        times = interleaved({"2": cycling(two, two), "8": cycling(eight, two)}, 40)
    yield Result("64 of CartPole-v1, 8 workers, time against 2", times["8"] / times["2"])


class _Uneven(gymnasium.Wrapper):
    """Waits 1 ms in each step, as for a remote simulator, and 20 ms in one step of 20."""

    def step(self, action):
        time.sleep(0.02 if self.np_random.random() < 0.05 else 0.001)
        return super().step(action)


def _first_ready(size=8, count=2):
    def make():
        member = lambda: _Uneven(gymnasium.make("CartPole-v1"))  # noqa: E731
        return batch.make(member, size, "process", seed=0, workers=size)

    with make() as together, make() as apart:
        actions = np.zeros(size, int)
        apart.send(actions)

        def as_ready():
            for _ in range(size // count):
                members, _ = apart.receive_ready(count)
                apart.send(actions[members], members=members)

        times = interleaved({"lockstep": lambda: together.step(actions), "ready": as_ready}, 40, 7)
        apart.receive()
    case = f"{size} uneven members, the first {count} ready, speed against lockstep"
    yield Result(case, times["lockstep"] / times["ready"], 2, detail=microseconds(times))


def _busy(task, go, seconds, counts):
    """Repeats a learner's arithmetic, or a batch's step, and reports how often a second."""
    with contextlib.ExitStack() as stack:
        work = functools.partial(sum, range(20_000))
        if task == "batch":
            env = stack.enter_context(_ours("CartPole-v1", 64, 2))
            work = cycling(env, env)
        go.wait()
        count, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            work()
            count += 1
        counts.put((task, count / seconds))


def _rates(*tasks):
    context = multiprocessing.get_context("spawn")
    go, counts = context.Barrier(len(tasks)), context.Queue()
    programs = [context.Process(target=_busy, args=(task, go, 2, counts)) for task in tasks]
    for program in programs:
        program.start()
    rates = [rate for _, rate in sorted(counts.get() for _ in tasks)]
    for program in programs:
        program.join()
    return rates


def _sharing():
    (alone,), (learner,) = _rates("batch"), _rates("learner")
    yield Result(
        "Two programs' batches, joint speed against one", sum(_rates("batch", "batch")) / alone
    )
    ours, theirs = _rates("batch", "learner")
    yield Result("A batch beside a learner, speed against alone", ours / alone)
    yield Result("The learner beside it, speed against alone", theirs / learner)


def run():
    yield from _race("CartPole-v1", 64, 40, (1.05, 1.5))
    yield from _race("HalfCheetah-v5", 16, 30, (None, 1.75))
    yield from _native()
    yield from _first_ready()
    yield from _crowded()
    yield from _sharing()
