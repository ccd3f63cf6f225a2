"""Lists the suites and recipes, or the tasks of one."""

from __future__ import annotations

from absl import flags

from envkit import suites
from envkit.recipes.by_name import RECIPES

USAGE = "[SUITE]"


def define(values: flags.FlagValues) -> None:
    pass


def run(words: list[str], values: flags.FlagValues) -> None:
    if len(words) > 1:
        raise ValueError(f"Name one suite at most, got {' '.join(words)}.")
    if not words:
        print(*suites.list_suites(), *(f"{name} (a recipe)" for name in RECIPES), sep="\n")
    elif words[0] in RECIPES:
        raise ValueError(f"{words[0]} is a recipe. List the suite that it wraps.")
    else:
        print(*(f"{words[0]}:{task}" for task in suites.list_tasks(words[0])), sep="\n")
