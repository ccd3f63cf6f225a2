"""Says how a layer was built, so that a snapshot is restored only into its like."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array

from envkit._types import SpecTree
from envkit.core.record import Opaque, is_number_type, kept, record_of, settings_of
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.printing import describe
from envkit.specs.structure import Path, leaves_with_paths, path_name


class Build(NamedTuple):
    """A layer's name, and the settings that its state depends on, as plain data."""

    name: str
    settings: dict[str, Any]
    # For a bridge, the class of its source.
    source: str = ""

    @classmethod
    def of(cls, name: str, spec: EnvironmentSpec | None = None, /, **settings: Any) -> Build:
        plain = {key: _plain(value) for key, value in settings.items()}
        if spec is not None:
            plain |= {f"the {f} spec": _text(part) for f, part in zip(FIELDS, spec, strict=True)}
        return cls(name, plain)

    def difference(self, other: Build) -> str | None:
        """The first setting that `other`, which made a snapshot, has differently."""
        for key in {**self.settings, **other.settings}:
            ours, theirs = self.settings.get(key), other.settings.get(key)
            if key == _TASK and None in (ours, theirs):
                continue  # The same task may have been built by hand.
            # By text too, since NaN differs from itself.
            if ours != theirs and repr(ours) != repr(theirs) and _OBJECT not in (ours, theirs):
                return f"{key} is {theirs!r:.80} there, and {ours!r:.80} here"
        return None


_TASK = "the task"
# An object that is neither data nor a function, such as shared statistics, is not compared.
_OBJECT = "an object"


def build_of(
    layer: Any,
    spec: EnvironmentSpec | None,
    ignored: Collection[str],
    source: str = "",
    task: Callable[[], Any] | None = None,
) -> Build:
    """A wrapper's build. Its seed does not count, since a snapshot holds the generators."""
    record = record_of(layer)
    if record.build is None:
        settings = {k: v for k, v in settings_of(layer).items() if k not in {"seed", *ignored}}
        settings[_TASK] = kept(task()) if task else None
        if record.origin is not None and settings[_TASK] is None:
            arguments = {k: v for k, v in record.origin.arguments.items() if k != "render_mode"}
            settings[_TASK] = [record.origin.name, arguments]
        record.build = Build.of(type(layer).__name__, spec, **settings)._replace(source=source)
    return record.build


def _text(spec: SpecTree) -> str:
    def line(path: Path, leaf: object) -> str:
        words = describe(leaf) if isinstance(leaf, Array) else [type(leaf).__name__]
        return " ".join((path_name(path), *words)).strip()

    return "; ".join(line(path, leaf) for path, leaf in leaves_with_paths(spec))


def _plain(value: Any) -> Any:
    """The same for the ways to write one argument: a list or a tuple, a dtype or its name."""
    if isinstance(value, Opaque):
        return value.name or _OBJECT
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, np.dtype) or is_number_type(value):
        return np.dtype(value).name
    if isinstance(value, Array):
        return _text(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, set)):
        items = [_plain(item) for item in value]
        return sorted(items, key=repr) if isinstance(value, set) else items
    return os.fspath(value) if isinstance(value, os.PathLike) else value
