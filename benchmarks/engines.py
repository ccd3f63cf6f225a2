"""EnvPool and gymnax through envkit, beside themselves and beside envkit's own workers."""

import envpool
import gymnax
import jax
import numpy as np

from benchmarks.timing import Result, cycling, interleaved, microseconds
from envkit import batch, wrappers


def _cost(task, size, calls, target):
    with batch.make(f"envpool:{task}", size, seed=0) as ours:
        seeds = [batch.member_seed(0, index) % 2**31 for index in range(size)]
        alone = envpool.make_gymnasium(task, num_envs=size, seed=seeds)
        alone.reset(), ours.reset()
        rivals = {"alone": cycling(alone, ours), "envkit": cycling(ours, ours)}
        times = interleaved(rivals, calls, 51)
    case = f"{size} of envpool:{task}, time against EnvPool alone"
    yield Result(case, times["envkit"] / times["alone"], at_most=target, detail=microseconds(times))


def _speed(name, other, size, calls, backend="process"):
    with batch.make(name, size, seed=0) as engine, batch.make(other, size, backend, 0) as members:
        rivals = {"engine": cycling(engine, engine), backend: cycling(members, members)}
        times = interleaved(rivals, calls)
    case = f"{size} of {name}, speed against {other}, {backend}"
    yield Result(case, times[backend] / times["engine"], detail=microseconds(times))


def _by_hand(size):
    """gymnax's Pendulum with rescaled actions, a learning normaliser and a stack of 4 frames."""
    source, params = gymnax.make("Pendulum-v1")

    def step(carry, action):
        key, state, (weight, mean, variance), frames = carry
        key, own = jax.random.split(key)
        keys, torque = jax.random.split(own, size), 2 * action.clip(-1, 1)
        stepped = jax.vmap(source.step, (0, 0, 0, None))(keys, state, torque, params)
        seen, state, reward, terminated, truncated, _ = stepped
        offsets, total = seen - mean, weight + size
        shift = offsets.sum(0) / total
        variance = (variance * weight + (offsets**2).sum(0)) / total - shift**2
        seen = (offsets - shift) / (variance + 1e-8) ** 0.5
        done = terminated | truncated
        frames = jax.numpy.concatenate(
            [frames[..., 1:] * ~done[:, None, None], seen[..., None]], -1
        )
        return (key, state, (total, mean + shift, variance), frames), (frames, reward, done)

    key = jax.random.key(0)
    _, state = jax.vmap(source.reset, (0, None))(jax.random.split(key, size), params)
    moments = np.float32(1e-4), np.zeros(3, "f"), np.ones(3, "f")
    return step, (key, state, moments, np.zeros((size, 3, 4), "f"))


def _scan(size, steps=500):
    env = batch.make("gymnax:Pendulum-v1", size, agent_ready=True)
    env = env.wrap(wrappers.NormalizeObservationWrapper).wrap(wrappers.FrameStackingWrapper)
    functions, actions = env.to_jax(), jax.numpy.zeros((steps, size, 1))

    def scanning(step, state):
        scan = jax.jit(lambda state, actions: jax.lax.scan(step, state, actions))
        return lambda: jax.block_until_ready(scan(state, actions))

    ours = scanning(functions.step, functions.reset(jax.random.key(0))[0])
    times = interleaved({"by hand": scanning(*_by_hand(size)), "envkit": ours}, 3)
    case = f"A scan of {size} Pendulums through to_jax, time against one by hand"
    yield Result(case, times["envkit"] / times["by hand"], at_most=1.1, detail=microseconds(times))


def run():
    yield from _scan(8)
    yield from _scan(256)
    yield from _cost("CartPole-v1", 64, 200, 1.35)
    yield from _cost("WalkerWalk-v1", 16, 20, 1.1)
    yield from _cost("Pong-v5", 16, 10, 1.1)
    yield from _speed("envpool:WalkerWalk-v1", "control:walker:walk", 16, 20)
    yield from _speed("envpool:HalfCheetah-v5", "gym:HalfCheetah-v5", 16, 30)
    yield from _speed("envpool:CartPole-v1", "gym:CartPole-v1", 64, 100)
    yield from _speed("gymnax:CartPole-v1", "gym:CartPole-v1", 64, 100)
    yield from _speed("gymnax:CartPole-v1", "gym:CartPole-v1", 1024, 10)
