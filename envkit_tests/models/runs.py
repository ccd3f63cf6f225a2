"""Random play whose results can be compared bit for bit."""

import copy
import pickle

import numpy as np
import tree

import envkit

CLONES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


def run(env, steps, seed=0):
    actor = envkit.RandomActor(env.action_spec(), seed)
    timesteps = [env.step(actor.select_action(None)) for _ in range(steps)]
    return [None if x is None else np.asarray(x).tobytes() for x in tree.flatten(timesteps)]


def assert_restores(env, before=5, after=40, twin=None):
    run(env, before)
    snapshot = env.snapshot()
    expected = run(env, after, 1)
    for target in (env, env) if twin is None else (env, twin, env):
        target.restore(snapshot)
        assert run(target, after, 1) == expected
