"""The words that name an environment on the command line: `NAME [KEY=VALUE ...]`."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

import dm_env
from absl import flags

import envkit
from envkit.bridges.adopting import from_factory
from envkit.cli import own_factory
from envkit.names.resolver import resolve
from envkit.suites.arguments import examples_of, read_text

USAGE = "NAME [KEY=VALUE ...]"
NAMES = """NAME is one of:
  SUITE:TASK      a task, such as gym:CartPole-v1; `envkit list` has the suites
  RECIPE:TASK     a published stack, such as atari-dopamine:pong
  FILE            a config, ending in .yaml, .yml or .json
  MODULE:FACTORY  a function of your own that builds an environment, such as world:make;
                  MODULE is looked for in this folder first, and may be a path to a .py file
Each KEY=VALUE goes to the suite or the factory. A value is JSON, True, False, None or text.
A task gets the agent-ready wrappers: actions in [-1, 1], and single precision."""
_CONSTANTS = {"True": True, "False": False, "None": None, "inf": float("inf")}


def define(values: flags.FlagValues) -> None:
    """Defines the flags that every command with a NAME has."""
    flags.DEFINE_integer("seed", None, "Fixes the whole run.", 0, flag_values=values)
    flags.DEFINE_bool("raw", False, "Leaves out the agent-ready wrappers.", flag_values=values)


def _value(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    for parse in (json.loads, int, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


@dataclasses.dataclass(frozen=True)
class Target:
    """An environment that the user has named. Calling it builds one."""

    name: str
    arguments: dict[str, Any]
    seed: int | None
    raw: bool
    # False for the commands that look at an environment's own layers and faults.
    repair: bool = True

    def __call__(self, seed: int | None = None) -> dm_env.Environment:
        seed = self.seed if seed is None else seed
        factory = own_factory.find(self.name)
        if factory is None:
            name = resolve(self.name)
            return (name.build if self.raw else name.build_agent_ready)(seed, self.arguments)
        insist, repair = self.seed is not None, self.repair
        arguments = read_text(self.name, self.arguments, examples_of(factory))
        return from_factory(
            factory, self.name, seed, arguments, insist=insist, repair=repair, keep_batch=not repair
        )

    def batch(self, size: int, seed: int | None) -> Any:
        """A batch of it, in this process."""
        if own_factory.find(self.name) is not None:
            return envkit.batch.make(dataclasses.replace(self, repair=True), size, seed=seed)
        return envkit.batch.make(
            self.name, size, seed=seed, agent_ready=not self.raw, **self.arguments
        )


def parse(words: list[str], values: flags.FlagValues, repair: bool = True) -> Target:
    """A value is read as JSON, or True, False or None, and is otherwise text."""
    if not words:
        raise ValueError("Name an environment, such as gym:CartPole-v1. `envkit list` has more.")
    arguments = {}
    for word in words[1:]:
        key, equals, text = word.partition("=")
        if not equals or not key.isidentifier():
            raise ValueError(f"Expected a suite argument as KEY=VALUE, got {word!r}.")
        arguments[key] = _value(text)
    if "seed" in arguments:
        raise ValueError("Give the seed as a flag: --seed N.")
    return Target(words[0], arguments, values.seed, values.raw, repair)
