"""Shows what each layer of a stack does to the specs, and what it costs."""

from __future__ import annotations

import contextlib
import dataclasses
import textwrap
from collections.abc import Sequence
from typing import Any

from envkit import specs
from envkit._arguments import reads_switches, whole_number
from envkit._types import FilePath
from envkit.bridges.adopting import adopt, from_factory
from envkit.core.batch import Batch, batch_layers, label_of
from envkit.core.stack import layers
from envkit.errors import UnsupportedError
from envkit.names.resolver import is_name, resolve
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.notebook import html_table, layers_html
from envkit.specs.printing import columns
from envkit.testing.timing import own_seconds


@dataclasses.dataclass(frozen=True, repr=False)
class Inspection:
    """What `inspect` returns. It prints as `envkit inspect` does.

    Attributes:
        specs: Each layer's class name and `EnvironmentSpec`, innermost first.
        seconds: If it was timed, each layer's name and own time for one step of the whole stack,
            resets included. The simulator comes first, where it can be told from its bridge.
    """

    specs: Sequence[tuple[str, EnvironmentSpec]]
    seconds: Sequence[tuple[str, float]] = ()

    def _sections(self) -> list[tuple[str, str]]:
        found = []
        before: Any = None
        for name, spec in self.specs:
            changes: str | None = None if before is None else "\n".join(specs.diff(before, spec))
            found.append(
                (
                    name,
                    specs.table(spec) if changes is None else changes or "no change to the specs",
                )
            )
            before = spec
        if len(found) > 1:
            found.append(("The agent sees", specs.table(before)))
        if self.seconds:
            found.append(("Time a step", columns(self._times())))
        return found

    def _times(self) -> list[tuple[str, str, str]]:
        total = sum(seconds for _, seconds in self.seconds)
        every = (*self.seconds, ("all", total))
        rows = [(name, f"{own * 1e6:.1f}", f"{own / total:.0%}") for name, own in every]
        return [("layer", "microseconds", "share"), *rows]

    def _repr_html_(self) -> str:
        times = html_table("Time a step", self._times()) if self.seconds else ""
        return layers_html("A stack, from the inside out", self.specs) + times

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{title}\n{textwrap.indent(text, '  ')}" for title, text in self._sections()
        )


def _of_batch(batch: Batch, time: bool) -> Inspection:
    if time:
        raise UnsupportedError("inspect: a batch cannot be timed by layer. Time one member.")
    stack = (layer for layer, _ in batch_layers(batch))
    return Inspection([(label_of(layer), specs.make_environment_spec(layer)) for layer in stack])


@reads_switches
def inspect(environment: FilePath | Any, *, time: bool = False, steps: int = 1000) -> Inspection:
    """Each layer's specs and, with `time`, its own cost a step.

    >>> [name for name, _ in inspect("gym:CartPole-v1").specs]
    ['GymWrapper', 'CanonicalSpecWrapper', 'SinglePrecisionWrapper']

    Args:
        environment: A stack, a batch, a factory, or a name as `make_environment` takes it.
        time: Resets the stack, and steps it with random actions.
        steps: How many steps are timed.
    """
    steps = whole_number("inspect", "steps", steps)
    with contextlib.ExitStack() as stack:
        if is_name(environment):
            environment = stack.enter_context(resolve(environment).build_agent_ready(0, {}))
        elif callable(environment) and not hasattr(environment, "step"):
            environment = from_factory(
                environment, "inspect", 0, insist=False, repair=False, keep_batch=True
            )
            stack.callback(environment.close)
        if isinstance(environment, Batch) and environment.size > 1:
            return _of_batch(environment, time)
        environment = adopt(environment, "inspect", repair=False)
        found = [(type(x).__name__, specs.make_environment_spec(x)) for x in layers(environment)]
        return Inspection(found[::-1], own_seconds(environment, steps) if time else ())
