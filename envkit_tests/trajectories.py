"""Running and comparing trajectories."""

import operator

import numpy as np
import tree

from envkit.specs.sampling import Sampler


def rollout(env, steps, seed=0):
    """The timesteps of `steps` calls of `step` with seeded random actions."""
    rng, sample = np.random.default_rng(seed), Sampler(env.action_spec())
    return [env.step(sample(rng)) for _ in range(steps)]


def assert_same(first, second):
    """Equal in structure, shape, dtype and value."""
    tree.assert_same_structure(first, second)
    for a, b in zip(tree.flatten(first), tree.flatten(second), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if a.dtype.hasobject or a.tobytes() != b.tobytes():  # NumPy's assertion is slow.
            np.testing.assert_array_equal(a, b)


def assert_first_ready_equals_lockstep(env, twin, count=2, steps=30):
    """Each member of the batch `env`, stepped as it is ready, gives what it gives in `twin`."""
    rng = np.random.default_rng(0)
    rows = [twin.sample_actions(rng) for _ in range(steps * env.size)]
    expected, actions = (
        list(map(twin.step, rows)),
        tree.map_structure(lambda *x: np.array(x), *rows),
    )
    times = np.zeros(env.size, int)
    env.send(rows[0])
    for _ in range(steps * env.size // count):
        members, timestep = env.receive_ready(count)
        for place, member in enumerate(members):
            pairs = zip(tree.flatten(timestep), tree.flatten(expected[times[member]]), strict=True)
            for ours, theirs in pairs:
                np.testing.assert_array_equal(ours[place], theirs[member], strict=True)
        times[members] += 1
        take = operator.itemgetter((times[members], members))
        env.send(tree.map_structure(take, actions), members=members)
    env.receive()
