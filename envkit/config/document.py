"""A config as plain data that remembers its lines, within limits on size and nesting."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from envkit.specs.structure import Path, path_name

MAX_DEPTH = 32
MAX_VALUES = 20_000
TOO_DEEP = f"The config is nested over {MAX_DEPTH} deep, or holds itself. Flatten it."
TOO_LARGE = f"The config holds over {MAX_VALUES} values. Pass large data from code."


@dataclasses.dataclass(frozen=True)
class Document:
    """`data`, the `label` of where it came from, and the line of each path that has one."""

    data: Any
    label: str = "config"
    lines: Mapping[Path, int] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for count, (path, _) in enumerate(values_with_paths(self.data)):
            if len(path) > MAX_DEPTH or count > MAX_VALUES:
                raise self.error((), TOO_LARGE if count > MAX_VALUES else TOO_DEEP)

    def error(self, path: Path, message: str) -> ValueError:
        """An error that begins with the line of `path`, or else with the path itself."""
        for depth in range(len(path), 0, -1):
            if path[:depth] in self.lines:
                return error_at(self.label, self.lines[path[:depth]], message)
        place = f", at {path_name(path)}" if path and not self.lines else ""
        return ValueError(f"{self.label}{place}: {message}")


def error_at(label: str, line: int, message: str) -> ValueError:
    return ValueError(f"{label}, line {line}: {message}")


def values_with_paths(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every value with its path, in the order written."""
    yield path, data
    if isinstance(data, (Mapping, list, tuple)):
        for key, child in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield from values_with_paths(child, (*path, key))
