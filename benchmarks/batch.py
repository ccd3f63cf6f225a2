"""Batches beside Gymnasium's vector environments, and how they scale."""

import contextlib
import functools
import gc
import tracemalloc

import dm_env
import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import envkit
from benchmarks.timing import Result, interleaved, microseconds
from envkit import batch, specs, wrappers

CARTPOLE = "CartPole-v1"


def _stepper(env, actions):
    """Steps through a fixed cycle of random actions, so that episodes end as they do in use."""
    env.reset()
    cycle = iter(())

    def step():
        nonlocal cycle
        try:
            env.step(next(cycle))
        except StopIteration:
            cycle = iter(actions)
            step()

    return step


def _race(rivals, calls):
    """Times one step of each rival. The first is a batch, and draws the actions for all."""
    with contextlib.ExitStack() as stack:
        built = {
            name: stack.enter_context(contextlib.closing(make())) for name, make in rivals.items()
        }
        rng = np.random.default_rng(0)
        actions = [next(iter(built.values())).sample_actions(rng) for _ in range(64)]
        return interleaved({name: _stepper(env, actions) for name, env in built.items()}, calls)


def _ours(name, size, workers=None):
    backend = "process" if workers else "inline"
    return lambda: batch.make(name, size, backend, seed=0, workers=workers)


def _cartpoles():
    one = functools.partial(gymnasium.make, CARTPOLE)
    name = f"gym:{CARTPOLE}"
    times = _race({"envkit": _ours(name, 64), "sync": lambda: SyncVectorEnv([one] * 64)}, 40)
    ratio = times["sync"] / times["envkit"]
    yield Result(
        "64 CartPoles inline, speed against SyncVectorEnv", ratio, 1, None, microseconds(times)
    )
    times = _race({"envkit": _ours(name, 16, 2), "async": lambda: AsyncVectorEnv([one] * 16)}, 50)
    ratio = times["async"] / times["envkit"]
    case = "16 CartPoles on 2 workers, speed against AsyncVectorEnv"
    yield Result(case, ratio, 3, None, microseconds(times))


def _gymnasium_pong():
    return gymnasium.make("ale_py:ALE/Pong-v5")


def _gymnasium_walker():
    return envkit.to_gymnasium(envkit.load("control:walker:walk"))


def _heavy(label, name, one):
    rivals = {
        "process": _ours(name, 8, 2),
        "inline": _ours(name, 8),
        "async": lambda: AsyncVectorEnv([one] * 8),
    }
    times = _race(rivals, 25)
    for rival, title, target in (("inline", "inline", 1.7), ("async", "AsyncVectorEnv", 1)):
        case = f"8 {label} on 2 workers, speed against {title}"
        yield Result(case, times[rival] / times["process"], target, None, microseconds(times))


class _Still(dm_env.Environment):
    """Returns one timestep for ever, so that only the layers above it take time."""

    def __init__(self, spec, timestep):
        self._spec, self._timestep = spec, timestep

    def reset(self):
        return dm_env.restart(self._timestep.observation)

    def step(self, action):
        return self._timestep

    def observation_spec(self):
        return self._spec.observations

    def action_spec(self):
        return self._spec.actions


class _StillBatch(batch.BatchEnvironment):
    def __init__(self, spec, size, timestep):
        super().__init__(spec, size)
        self._timestep = timestep

    def _reset(self, members):
        return self._timestep.observation

    def _step(self, actions, restart):
        return self._timestep


def _agent_ready(env):
    env = wrappers.CanonicalSpecWrapper(wrappers.ConcatObservationWrapper(env), clip=True)
    return wrappers.SinglePrecisionWrapper(env)


def _transforms(size=256):
    with envkit.load("control:walker:walk", seed=0) as walker:
        spec = specs.make_environment_spec(walker)
        walker.reset()
        timestep = walker.step(np.zeros(6))
    observations = {key: np.stack([leaf] * size) for key, leaf in timestep.observation.items()}
    many = dm_env.TimeStep(np.ones(size, np.int8), np.zeros(size), np.ones(size), observations)
    bare, bare_batch = _Still(spec, timestep), _StillBatch(spec, size, many)
    wrapped, wrapped_batch = _agent_ready(bare), _StillBatch(spec, size, many).wrap(_agent_ready)
    actions = wrapped_batch.sample_actions(np.random.default_rng(0))
    for env in (bare_batch, wrapped, wrapped_batch):
        env.reset()
    functions = {
        "one bare": functools.partial(bare.step, actions[0]),
        "one wrapped": functools.partial(wrapped.step, actions[0]),
        "batch bare": functools.partial(bare_batch.step, actions),
        "batch wrapped": functools.partial(wrapped_batch.step, actions),
    }
    times = interleaved(functions, 200)
    each = (times["batch wrapped"] - times["batch bare"]) / size
    ratio = (times["one wrapped"] - times["one bare"]) / each
    case = f"Agent-ready wrappers on {size} walkers, cheaper per member than unbatched"
    yield Result(case, ratio, 20, None, microseconds(times))


def _peak_memory(size):
    gc.collect()
    tracemalloc.start()
    with batch.make(f"gym:{CARTPOLE}", size, seed=0) as env:
        for _ in range(3):
            env.step(np.zeros(size, int))
        peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _scaling(size=32):
    for label, workers in (("inline", None), ("on 2 workers", 2)):
        with contextlib.ExitStack() as stack:
            steppers = {}
            for count in (size, 10 * size):
                env = stack.enter_context(_ours(f"gym:{CARTPOLE}", count, workers)())
                rng = np.random.default_rng(0)
                steppers[count] = _stepper(env, [env.sample_actions(rng) for _ in range(64)])
            times = interleaved(steppers, 15)
        ratio = times[10 * size] / times[size]
        yield Result(f"10 times the CartPoles {label}, time", ratio, None, 10, microseconds(times))
    _peak_memory(1)  # Imports are not the members' memory.
    small, large = _peak_memory(size), _peak_memory(10 * size)
    detail = f"({small / 1e6:.2f} MB, {large / 1e6:.2f} MB)"
    yield Result("10 times the CartPoles inline, peak memory", large / small, None, 10, detail)


def run():
    yield from _cartpoles()
    yield from _heavy("Pongs", "gym:ale_py:ALE/Pong-v5", _gymnasium_pong)
    yield from _heavy("walkers", "control:walker:walk", _gymnasium_walker)
    yield from _transforms()
    yield from _scaling()
