"""What `check` finds."""

from __future__ import annotations

import dataclasses
import json
import textwrap

from envkit.specs.notebook import html_table


@dataclasses.dataclass(frozen=True)
class Problem:
    """One fault, however often it came.

    Attributes:
        layer: The class that introduced it. A bridge is named with its source.
        kind: One of the kinds in docs/testing.md, such as `dtype` or `protocol`.
        path: The leaf, such as `observation/arm/0`; empty for a fault of the whole timestep.
        message: What was expected and what came, the first time, and the fix.
        step: How many calls of `reset` and `step` came before the first time.
        count: How many times it came.
    """

    layer: str
    kind: str
    path: str
    message: str
    step: int
    count: int = 1

    def __str__(self) -> str:
        where = ": ".join(filter(None, (self.layer, self.path)))
        times = "once" if self.count == 1 else f"{self.count} times"
        header = f"{where} [{self.kind}], first at step {self.step}, {times}"
        return f"{header}\n{textwrap.indent(self.message, '  ')}"


@dataclasses.dataclass(frozen=True)
class Report:
    """The result of `check`. It is true if `ok`.

    Attributes:
        problems: Each fault once, in the order found.
        steps: The calls of `reset` and `step` made.
        episodes: The episodes that reached LAST.
        notes: What a bridge repaired, what a task may mean, and what could not be checked.
    """

    problems: list[Problem]
    steps: int
    episodes: int
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> str:
        """The report as a JSON object, with `ok` and the attributes as keys."""
        return json.dumps({"ok": self.ok, **dataclasses.asdict(self)}, indent=2)

    def _summary(self) -> str:
        verdict = "OK" if self.ok else _counted(len(self.problems), "problem")
        return f"{verdict}: {_counted(self.steps, 'step')}, {_counted(self.episodes, 'episode')}"

    def __str__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([*map(str, self.problems), *notes, self._summary()])

    def _repr_html_(self) -> str:
        header = ("layer", "kind", "leaf", "message", "first at step", "times")
        rows = [*map(dataclasses.astuple, self.problems)]
        rows += [("", "note", "", note, "", "") for note in self.notes]
        return html_table(self._summary(), [header, *rows] if rows else ())


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
