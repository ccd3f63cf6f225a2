"""Shows what each layer of a stack does to the specs."""

from __future__ import annotations

import textwrap

from absl import flags

from envkit import specs, wrappers
from envkit.cli import target

USAGE = target.USAGE
define = target.define


def run(words: list[str], values: flags.FlagValues) -> None:
    with target.parse(words, values, repair=False)() as environment:
        stack = wrappers.layers(environment)[::-1]
        before = None
        for layer in stack:
            spec = specs.make_environment_spec(layer)
            if before is None:
                text = specs.table(spec)
            else:
                text = "\n".join(specs.diff(before, spec)) or "no change to the specs"
            print(f"{type(layer).__name__}\n{textwrap.indent(text, '  ')}\n")
            before = spec
        if len(stack) > 1:
            print(f"The agent sees\n{textwrap.indent(specs.table(before), '  ')}")
