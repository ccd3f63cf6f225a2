"""Times rivals in turn, so that the machine's moods fall on all of them alike."""

import gc
import itertools
import statistics
import time
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    """A ratio, and the bound that it should keep to: `at_least`, `at_most` or neither."""

    case: str
    ratio: float
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    def __str__(self):
        target = ""
        if self.at_least is not None:
            target = (
                f" [>= {self.at_least:g}: {'met' if self.ratio >= self.at_least else 'MISSED'}]"
            )
        if self.at_most is not None:
            target = f" [<= {self.at_most:g}: {'met' if self.ratio <= self.at_most else 'MISSED'}]"
        return f"{self.case}: {self.ratio:.2f}x{target}  {self.detail}".rstrip()


def interleaved(functions, calls, rounds=21):
    """The median seconds per call of each function in the dict, over alternating rounds."""
    times = {name: [] for name in functions}
    for _ in range(rounds + 1):
        for name, function in functions.items():
            gc.collect(0)
            started = time.perf_counter()
            for _ in range(calls):
                function()
            times[name].append((time.perf_counter() - started) / calls)
    # The first round is the warm-up.
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def cycling(env, model):
    """A function that steps `env` with the next of some random actions of the batch `model`."""
    rng = np.random.default_rng(0)
    actions = itertools.cycle([model.sample_actions(rng) for _ in range(64)])
    return lambda: env.step(next(actions))


def microseconds(times):
    return "(" + ", ".join(f"{name} {value * 1e6:.2f} us" for name, value in times.items()) + ")"
