"""EnvPool and gymnax through envkit, beside themselves and beside envkit's own workers."""

import itertools

import envpool
import numpy as np

from benchmarks.timing import Result, interleaved, microseconds
from envkit import batch


def _cycling(env, model):
    rng = np.random.default_rng(0)
    actions = itertools.cycle([model.sample_actions(rng) for _ in range(64)])
    return lambda: env.step(next(actions))


def _cost(task, size, calls, target):
    with batch.make(f"envpool:{task}", size, seed=0) as ours:
        seeds = [batch.member_seed(0, index) % 2**31 for index in range(size)]
        alone = envpool.make_gymnasium(task, num_envs=size, seed=seeds)
        alone.reset(), ours.reset()
        rivals = {"alone": _cycling(alone, ours), "envkit": _cycling(ours, ours)}
        times = interleaved(rivals, calls, 51)
    case = f"{size} of envpool:{task}, time against EnvPool alone"
    yield Result(case, times["envkit"] / times["alone"], at_most=target, detail=microseconds(times))


def _speed(name, other, size, calls, backend="process"):
    with batch.make(name, size, seed=0) as engine, batch.make(other, size, backend, 0) as members:
        rivals = {"engine": _cycling(engine, engine), backend: _cycling(members, members)}
        times = interleaved(rivals, calls)
    case = f"{size} of {name}, speed against {other}, {backend}"
    yield Result(case, times[backend] / times["engine"], detail=microseconds(times))


def run():
    yield from _cost("CartPole-v1", 64, 200, 1.35)
    yield from _cost("WalkerWalk-v1", 16, 20, 1.1)
    yield from _cost("Pong-v5", 16, 10, 1.1)
    yield from _speed("envpool:WalkerWalk-v1", "control:walker:walk", 16, 20)
    yield from _speed("envpool:HalfCheetah-v5", "gym:HalfCheetah-v5", 16, 30)
    yield from _speed("envpool:CartPole-v1", "gym:CartPole-v1", 64, 100)
    yield from _speed("gymnax:CartPole-v1", "gym:CartPole-v1", 64, 100)
    yield from _speed("gymnax:CartPole-v1", "gym:CartPole-v1", 1024, 10)
