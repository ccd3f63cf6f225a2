"""What one run of the checker has found."""

from __future__ import annotations

import dataclasses
import traceback

from envkit.errors import SpecError
from envkit.testing.checking.report import Problem
from envkit.testing.checking.value_faults import Fault, changed


class Ledger:
    """The findings of one run, and a trace of its values to compare with another run's.

    Attributes:
        problems: Breaches of the contract.
        repairs: Faults of a source that its bridge has mended.
        remarks: What a task may mean, such as infinite values.
    """

    def __init__(self) -> None:
        self.step = 0
        self.inner_calls = 0
        # What the current call from the top is trying, for the message if it raises.
        self.attempt = Fault("exception", "", "")
        self.problems: dict[object, Problem] = {}
        self.repairs: dict[object, Problem] = {}
        self.remarks: dict[object, Problem] = {}
        self.trace: list[tuple[int, str, dict[str, object]]] = []

    def add(self, layer: str, fault: Fault, key: object = None) -> None:
        """Counts a fault. Those with a `key` are one problem whatever their kind."""
        self._count(self.remarks if fault.kind == "infinite" else self.problems, layer, fault, key)

    def add_repair(self, source: str, fault: Fault) -> None:
        self._count(self.repairs, source, fault, None)

    def add_error(self, layer: str, error: BaseException) -> None:
        kind, _, context = self.attempt
        path = error.leaf if isinstance(error, SpecError) else ""
        text = " ".join(f"{type(error).__name__}: {error}".split())
        place = traceback.extract_tb(error.__traceback__)[-1]
        key = (type(error), place.filename, place.lineno)
        self.add(layer, Fault(kind, path, f"{context} raised {text}"), key)

    def _count(self, found: dict[object, Problem], layer: str, fault: Fault, key: object) -> None:
        key = (layer, fault.path, fault.kind if key is None else key)
        known = found.get(key)
        if known is None:
            found[key] = Problem(layer, fault.kind, fault.path, fault.message, self.step)
            return
        if fault.kind == "exception" != known.kind:
            # It comes on ordinary calls too, so the bound or the boundary was not its cause.
            known = dataclasses.replace(known, kind=fault.kind, message=fault.message)
        found[key] = dataclasses.replace(known, count=known.count + 1)

    def difference(self, other: Ledger, kind: str, message: str) -> Problem | None:
        """The earliest value that differs, which is that of the innermost layer at fault."""
        for (step, layer, before), (_, _, after) in zip(self.trace, other.trace, strict=False):
            if names := changed(before, after):
                return Problem(layer, kind, names[0], message, step)
        return None

    def values_of(self, layer: str) -> list[dict[str, object]]:
        return [values for _, name, values in self.trace if name == layer and "step_type" in values]
