"""Lists the suites, or the tasks of one."""

from __future__ import annotations

from absl import flags

from envkit import suites

USAGE = "[SUITE]"


def define(values: flags.FlagValues) -> None:
    pass


def run(words: list[str], values: flags.FlagValues) -> None:
    if len(words) > 1:
        raise ValueError(f"Name one suite at most, got {' '.join(words)}.")
    names = [f"{suite}:{task}" for suite in words for task in suites.list_tasks(suite)]
    print("\n".join(names if words else suites.list_suites()))
