"""One real task under the agent-ready wrappers, beside the raw task and a hand-written floor."""

import itertools

import dm_env
import numpy as np

import envkit
from benchmarks.timing import Result, interleaved, microseconds
from envkit import specs


def _catch():
    from bsuite.environments import catch

    return catch.Catch(seed=0)


def _catch_by_hand(source):
    def step(action):
        step_type, reward, discount, board = source.step(action)
        if reward is not None:
            reward, discount = np.float32(reward), np.float32(discount)
        return dm_env.TimeStep(step_type, reward, discount, board)

    return step


def _walker():
    envkit.load("control:walker:walk").close()  # Imports dm_control with no display.
    from dm_control import suite

    return suite.load("walker", "walk", {"random": 0})


def _walker_by_hand(source):
    def step(action):
        step_type, reward, discount, seen = source.step(action.astype(np.float64).clip(-1, 1))
        parts = seen["height"], seen["orientations"], seen["velocity"]
        state = np.concatenate(parts, axis=None, dtype=np.float32)
        if reward is not None:
            reward, discount = np.float32(reward), np.float32(discount)
        return dm_env.TimeStep(step_type, reward, discount, state)

    return step


def _cycling(step, actions):
    actions = itertools.cycle(actions)
    return lambda: step(next(actions))


def _race(label, name, raw, by_hand, calls, targets):
    """All rivals have one seed and the same actions, so they simulate the same steps."""
    stack = envkit.make_environment(name, seed=0)
    rng = np.random.default_rng(0)
    actions = [specs.sample(stack.action_spec(), rng) for _ in range(1000)]
    source = raw()
    own = [action.astype(source.action_spec().dtype) for action in actions]
    steps = {
        "raw": _cycling(source.step, own),
        "by hand": _cycling(by_hand(raw()), actions),
        "make_environment": _cycling(stack.step, actions),
        "pipeline": _cycling(envkit.Pipeline.of(stack).wrap(raw()).step, actions),
    }
    times = interleaved(steps, calls, rounds=101)
    floor = f"floor {times['by hand'] / times['raw']:.2f}x"
    for rival, target in zip(("make_environment", "pipeline"), targets, strict=True):
        case, detail = f"{label}, {rival}, time against the raw task", microseconds(times)
        yield Result(case, times[rival] / times["raw"], at_most=target, detail=f"{floor} {detail}")


def run():
    yield from _race("catch", "bsuite:catch/0", _catch, _catch_by_hand, 500, (1.75, 1.45))
    yield from _race("walker", "control:walker:walk", _walker, _walker_by_hand, 30, (1.2, 1.12))
