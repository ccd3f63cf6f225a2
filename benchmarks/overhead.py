"""What wrappers add to a step of an environment that does nothing."""

import functools
import os
import subprocess
import sys
import tracemalloc

import dm_env
import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium import wrappers as theirs

from benchmarks.timing import Result, interleaved, microseconds
from envkit import specs, wrappers


class Idle(dm_env.Environment):
    def __init__(self, observation_space, action_space):
        self._specs = specs.from_space(observation_space), specs.from_space(action_space)
        observation = specs.sample(self._specs[0], 0)
        self._timestep = dm_env.transition(np.float64(0.5), observation, np.float64(1))

    def reset(self):
        return dm_env.restart(self._timestep.observation)

    def step(self, action):
        return self._timestep

    def observation_spec(self):
        return self._specs[0]

    def action_spec(self):
        return self._specs[1]


class IdleGym(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        self._result = (observation_space.sample(), 0.5, False, False, {})

    def reset(self, *, seed=None, options=None):
        return self._result[0], {}

    def step(self, action):
        return self._result


def stepping(environment, action):
    environment.reset()
    return functools.partial(environment.step, action)


def overheads(rivals, calls):
    """Each rival is the step with wrappers and the step without."""
    functions = {(name, i): pair[i] for name, pair in rivals.items() for i in (0, 1)}
    times = interleaved(functions, calls)
    return {name: times[name, 0] - times[name, 1] for name in rivals}


def agent_ready(environment):
    environment = wrappers.ConcatObservationWrapper(environment)
    return wrappers.SinglePrecisionWrapper(wrappers.CanonicalSpecWrapper(environment, clip=True))


def by_hand(environment, low, high):
    def step(action):
        action = np.clip(action.astype(np.float64), -1.0, 1.0)
        timestep = environment.step(low + (action + 1) / 2 * (high - low))
        parts = timestep.observation
        observation = np.concatenate([parts["a"], parts["b"], parts["c"]], None, dtype=np.float32)
        reward, discount = np.float32(timestep.reward), np.float32(timestep.discount)
        return dm_env.TimeStep(timestep.step_type, reward, discount, observation)

    return step


def stack():
    shapes = {"a": (14,), "b": (), "c": (9,)}  # Walker's, with its scalar height.
    observations = spaces.Dict(
        {k: spaces.Box(-np.inf, np.inf, shape, float) for k, shape in shapes.items()}
    )
    actions = spaces.Box(-np.arange(1.0, 7), np.arange(2.0, 8), dtype=float)
    action = np.linspace(-1, 1, 6, dtype=np.float32)
    idle, idle_gym = Idle(observations, actions), IdleGym(observations, actions)
    gym = theirs.RescaleAction(theirs.FlattenObservation(idle_gym), -1.0, 1.0)
    gym = theirs.DtypeObservation(theirs.ClipAction(gym), np.float32)
    hand = functools.partial(by_hand(idle, actions.low, actions.high), action)
    times = overheads(
        {
            "envkit": (stepping(agent_ready(idle), action), stepping(idle, action)),
            "gymnasium": (stepping(gym, action), stepping(idle_gym, action)),
            "by hand": (hand, stepping(idle, action)),
        },
        1000,
    )
    name, ours = "agent-ready stack, speed against", times["envkit"]
    yield Result(f"{name} Gymnasium", times["gymnasium"] / ours, 1.7, detail=microseconds(times))
    yield Result(f"{name} hand-written", times["by hand"] / ours, 1)


def frames():
    for shape in ((84, 84), (84, 84, 3)):
        pair = spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2)
        idle, idle_gym = Idle(*pair), IdleGym(*pair)
        ours, gym = (
            wrappers.FrameStackingWrapper(idle, 4),
            theirs.FrameStackObservation(idle_gym, 4),
        )
        times = overheads(
            {
                "envkit": (stepping(ours, 0), stepping(idle, 0)),
                "gymnasium": (stepping(gym, 0), stepping(idle_gym, 0)),
            },
            500,
        )
        ratio = times["gymnasium"] / times["envkit"]
        yield Result(
            f"4 frames of {shape}, speed against Gymnasium", ratio, 1, detail=microseconds(times)
        )


def bridge():
    cartpole = gymnasium.make("CartPole-v1").unwrapped
    cartpole.reset(seed=0)
    idle, action = IdleGym(cartpole.observation_space, cartpole.action_space), np.int64(1)
    upright = np.zeros(4)

    def raw_step():
        cartpole.state = upright  # So that no episode ends.
        cartpole.step(1)

    def no_step():
        cartpole.state = upright

    bridged = stepping(wrappers.GymWrapper(idle), action), stepping(idle, action)
    times = overheads({"bridge": bridged, "CartPole": (raw_step, no_step)}, 2000)
    ratio = times["bridge"] / times["CartPole"]
    yield Result(
        "bridge, cost in raw CartPole steps", ratio, at_most=0.3, detail=microseconds(times)
    )


def deep_stack(leaves):
    observations = spaces.Dict({f"key{i}": spaces.Box(-1, 1, (3,), float) for i in range(leaves)})
    environment = wrappers.FrameStackingWrapper(Idle(observations, spaces.Box(-2, 2, (2,), float)))
    return stepping(agent_ready(environment), np.zeros(2, np.float32))


def scaling():
    times = interleaved({"10 leaves": deep_stack(10), "100 leaves": deep_stack(100)}, 100)
    ratio = times["100 leaves"] / times["10 leaves"]
    yield Result("10 times the leaves, time", ratio, at_most=10, detail=microseconds(times))

    def episode(steps):
        step = deep_stack(3)
        for _ in range(steps):
            step()

    times = interleaved({n: functools.partial(episode, n) for n in (1000, 10_000)}, 1, rounds=9)
    yield Result("10 times the steps, time with set-up", times[10_000] / times[1000], at_most=10)
    peaks = []
    for steps in (1000, 10_000):
        tracemalloc.start()
        episode(steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    yield Result("10 times the steps, peak memory", peaks[1] / peaks[0], at_most=1.1)


def importing():
    # With bytecode cached, as in an installed package.
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def start(statement):
        command = [sys.executable, "-c", statement]
        return functools.partial(subprocess.run, command, env=variables, check=True)

    statements = ("pass", "import dm_env", "import envkit", "from envkit import specs, wrappers")
    empty, base, bare, used = interleaved({s: start(s) for s in statements}, 1, rounds=15).values()
    yield Result("import envkit, time against dm_env", (bare - empty) / (base - empty), at_most=1.3)
    yield Result("with specs and wrappers", (used - empty) / (base - empty))


def run():
    for case in (stack, frames, bridge, scaling, importing):
        yield from case()
