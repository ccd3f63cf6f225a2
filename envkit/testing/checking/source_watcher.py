"""Watches the source beneath a bridge, for the faults that the bridge repairs."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit.specs.bounds import is_integer, is_numeric
from envkit.specs.environment import FIELDS
from envkit.specs.structure import Structure, path_name
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.listening import first_argument, listening
from envkit.testing.checking.value_faults import (
    Fault,
    Held,
    changed,
    checksums,
    fingerprint,
    named_leaves,
)

_REMEMBERED = 4
# From a call's result, and whether it was a reset, to the fields in that.
Fields = Callable[[Any, bool], Mapping[str, Any]]


def _part(node: Any, key: Any) -> Any:
    return getattr(node, key) if isinstance(node, tuple) and isinstance(key, str) else node[key]


def _repair(field: str, leaf: Array, item: Any, lead: int) -> tuple[str, str] | None:
    array = np.asarray(item)
    if field != "observation" and array.size == 1 and array.ndim > lead + len(leaf.shape):
        return "shape", f"expected a scalar, got shape {array.shape}. Return a number."
    if is_numeric(leaf) and array.dtype != leaf.dtype:
        found = array.dtype if hasattr(item, "dtype") else f"a Python {type(item).__name__}"
        return "dtype", f"expected dtype {leaf.dtype}, got {found}. Cast it, or declare that."
    return None


class SourceWatcher:
    """Hears a source's two methods, within `installed`, and adds what it finds as repairs.

    Args:
        source: What a bridge wraps, or a batch of a user's own.
        name: Its name in the report.
        spec: The `EnvironmentSpec` that its values are read into.
        fields: Takes its results apart.
        ledger: The run's.
        lead: The number of leading axes.
    """

    def __init__(
        self, source: Any, name: str, spec: Any, fields: Fields, ledger: Ledger, lead: int = 0
    ) -> None:
        self._source, self._name, self._fields, self._ledger = source, name, fields, ledger
        self._leaves = {f: Structure(part).items() for f, part in zip(FIELDS, spec, strict=True)}
        self._lead, self._values, self._actions = lead, Held(_REMEMBERED), Held(_REMEMBERED)

    @contextlib.contextmanager
    def installed(self, reset: str = "reset", step: str = "step") -> Iterator[None]:
        with (
            listening(self._source, reset, functools.partial(self._call, True)),
            listening(self._source, step, functools.partial(self._call, False)),
        ):
            yield

    def _call(self, is_reset: bool, call: Callable[[], Any], *given: Any) -> Any:
        action = None if is_reset else first_argument(*given)
        leaves = named_leaves("action", action)
        sent = checksums(leaves)
        self._values.look()
        self._actions.look()
        result = call()
        faults = [
            Fault("reused-buffer", name, "a value handed out earlier has changed. Return a copy.")
            for name in self._values.changed()
        ] + [
            Fault("modified-action", name, "the caller's action was modified. Copy it first.")
            for name in changed(sent, fingerprint("action", action)) or self._actions.changed()
        ]
        self._actions.add(leaves)
        # What cannot be taken apart is no repair: the bridge refuses it, and that is reported.
        with contextlib.suppress(Exception):
            fields = self._fields(result, is_reset)
            self._values.add(
                {n: x for item in fields.items() for n, x in named_leaves(*item).items()}
            )
            faults += self._loose_values(fields)
        for fault in faults:
            self._ledger.add_repair(self._name, fault)
        return result

    def _loose_values(self, fields: Mapping[str, Any]) -> Iterator[Fault]:
        # In Gymnasium, any kind of integer is a value of a Discrete space.
        takes_integers = not isinstance(self._source, dm_env.Environment)
        for field, value in fields.items():
            for path, leaf in self._leaves[field]:
                with contextlib.suppress(LookupError):  # An agent may be absent.
                    item = functools.reduce(_part, path, value)
                    if takes_integers and is_integer(leaf) and isinstance(item, numbers.Integral):
                        continue
                    if (found := _repair(field, leaf, item, self._lead)) is not None:
                        yield Fault(found[0], path_name((field, *path)), found[1])
