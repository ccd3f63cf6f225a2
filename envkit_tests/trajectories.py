"""Running and comparing trajectories."""

import numpy as np
import tree

from envkit import specs


def rollout(env, steps, seed=0):
    """The timesteps of `steps` calls of `step` with seeded random actions."""
    rng = np.random.default_rng(seed)
    return [env.step(specs.sample(env.action_spec(), rng)) for _ in range(steps)]


def assert_same(first, second):
    """Equal in structure, shape, dtype and value."""
    tree.assert_same_structure(first, second)
    for a, b in zip(tree.flatten(first), tree.flatten(second), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_array_equal(a, b)
