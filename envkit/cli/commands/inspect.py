"""Shows what each layer of a stack does to the specs, and with --time, what it costs."""

from __future__ import annotations

from absl import flags

from envkit.cli import target
from envkit.testing.inspection import inspect

USAGE = target.USAGE


def define(values: flags.FlagValues) -> None:
    target.define(values)
    flags.DEFINE_bool("time", False, "Times each layer, over random steps.", flag_values=values)
    flags.DEFINE_integer("steps", 1000, "How many steps to time.", 1, flag_values=values)


def run(words: list[str], values: flags.FlagValues) -> None:
    if values["steps"].present and not values.time:
        raise ValueError("--steps is for timing. Add --time.")
    with target.parse(words, values, repair=False)() as environment:
        print(inspect(environment, time=values.time, steps=values.steps))
