"""A probe catches a learner that takes every episode's end for termination."""

import numpy as np

from envkit.testing import probes

DISCOUNT = 0.9


def wrong(timestep):
    return 0.0 if timestep.last() else 1.0


def right(timestep):
    return timestep.discount


def largest_error(continues):
    """Learns state values by TD(0), and compares them with the true ones."""
    probe, values, errors = probes.TruncationProbe(seed=0), np.zeros(2), {}
    for _ in range(600):
        state = probe.reset().observation.argmax()
        errors[state] = abs(values[state] - probe.true_value(DISCOUNT))
        timestep = probe.step(0)
        future = DISCOUNT * continues(timestep) * values[timestep.observation.argmax()]
        values[state] += 0.5 * (timestep.reward + future - values[state])
    return max(errors.values())


print(f"stops at every LAST:  values are off by {largest_error(wrong):.2f}")
print(f"heeds the discount:   values are off by {largest_error(right):.2f}")
assert largest_error(right) < 0.01 < 8 < largest_error(wrong)
