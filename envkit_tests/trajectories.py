"""Running and comparing trajectories."""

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
