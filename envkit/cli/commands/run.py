"""Runs a random actor, and prints the specs, the returns and the speed."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import numpy as np
from absl import flags

from envkit import loops, specs, wrappers
from envkit.cli import target
from envkit.cli.progress import ProgressBar
from envkit.specs.structure import map_leaves

USAGE = target.USAGE


def define(values: flags.FlagValues) -> None:
    target.define(values)
    flags.DEFINE_integer("episodes", 3, "How many episodes to run.", 1, flag_values=values)
    flags.DEFINE_integer(
        "max_steps", 10_000, "Truncates longer episodes; 0 for no cap.", 0, flag_values=values
    )
    flags.DEFINE_string("csv", None, "A file to add a row to for each episode.", flag_values=values)


def _total(episode_return: Any) -> float:
    """One number for a return that may be a vector or a tree."""
    sums: list[float] = []
    map_leaves(lambda _, leaf: sums.append(float(np.sum(leaf))), episode_return)
    return sum(sums)


def run(words: list[str], values: flags.FlagValues) -> None:
    named = target.parse(words, values)
    with wrappers.StepLimitWrapper(named(), values.max_steps or None) as environment:
        spec = specs.make_environment_spec(environment)
        logger = loops.NoOpLogger() if values.csv is None else loops.CSVLogger(values.csv)
        print(f"{named.name}\n{specs.table(spec)}\n")
        bar = ProgressBar(values.episodes)
        actor = loops.RandomActor(spec, named.seed)
        loop = loops.EnvironmentLoop(environment, actor, observers=[bar])
        total, started = 0.0, time.perf_counter()
        with contextlib.ExitStack() as stack:
            stack.callback(bar.clear)
            for _ in range(values.episodes):
                result = loop.run_episode()
                logger.write(result)
                score, length = _total(result["episode_return"]), result["episode_length"]
                total += score
                capped = " (the --max_steps cap)" if length == values.max_steps else ""
                bar.clear()
                print(f"episode {result['episodes']}: return {score:.6g}, {length} steps{capped}")
        rate = result["steps"] / (time.perf_counter() - started)
        print(f"mean return {total / values.episodes:.6g}, {rate:.0f} steps a second")
