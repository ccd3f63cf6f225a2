"""A step of Dopamine-style Atari, against Gymnasium's preprocessing and frame stack."""

import itertools

import ale_py
import gymnasium

import envkit
from benchmarks.timing import Result, interleaved, microseconds


def _gymnasium(game):
    # Grey at the bottom too, which is the fastest way to set Gymnasium's up.
    env = gymnasium.make(f"ALE/{game}-v5", frameskip=1, obs_type="grayscale")
    env = gymnasium.wrappers.AtariPreprocessing(env, noop_max=0)
    env = gymnasium.wrappers.FrameStackObservation(env, 4)
    env.reset(seed=0)
    actions = itertools.cycle(range(env.action_space.n))

    def step():
        if any(env.step(next(actions))[2:4]):
            env.reset()

    return step


def _envkit(game):
    env = envkit.recipes.atari(game, "dopamine", num_frames=4, seed=0)
    actions = itertools.cycle(range(env.action_spec().num_values))
    return lambda: env.step(next(actions))


def run():
    gymnasium.register_envs(ale_py)
    for game in ("Pong", "Breakout"):
        times = interleaved({"envkit": _envkit(game), "gymnasium": _gymnasium(game)}, 20, 101)
        ratio = times["gymnasium"] / times["envkit"]
        yield Result(f"Atari step, {game}", ratio, at_least=1.0, detail=microseconds(times))
