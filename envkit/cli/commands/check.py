"""Checks an environment against the contract, and exits with 1 if it has a fault."""

from __future__ import annotations

import contextlib
import sys

from absl import flags

from envkit import testing
from envkit.cli import target

USAGE = target.USAGE


def define(values: flags.FlagValues) -> None:
    target.define(values)
    flags.DEFINE_integer(
        "steps", 1200, "The most steps in each of two runs.", 1, flag_values=values
    )
    flags.DEFINE_bool("strict", False, "Makes what a bridge repairs a problem.", flag_values=values)
    flags.DEFINE_integer("batch", None, "Checks a batch of this many.", 1, flag_values=values)
    flags.DEFINE_bool("json", False, "Prints the report as JSON.", flag_values=values)


def run(words: list[str], values: flags.FlagValues) -> int:
    # An environment's own chatter must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        named = target.parse(words, values, repair=False)
        factory = named if values.batch is None else lambda seed: named.batch(values.batch, seed)
        report = testing.check(
            factory, steps=values.steps, seed=values.seed or 0, strict=values.strict
        )
    print(report.to_json() if values.json else report)
    return 0 if report.ok else 1
