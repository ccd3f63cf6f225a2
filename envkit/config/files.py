"""Reads a config file into a `Document`."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from envkit._types import FilePath
from envkit.config.document import TOO_DEEP, Document, error_at, values_with_paths
from envkit.config.yaml_files import parse_yaml
from envkit.specs.structure import Path

SUFFIXES = (".yaml", ".yml", ".json")
_MAX_BYTES = 256 * 1024
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def read_file(path: FilePath) -> Document:
    label = os.fspath(path)
    if not label.lower().endswith(SUFFIXES):
        raise ValueError(
            f"Expected a mapping, or the path of a .yaml, .yml or .json file, got {label!r:.80}."
        )
    with open(os.path.expanduser(label), "rb") as file:
        raw = file.read(_MAX_BYTES + 1)
    if len(raw) > _MAX_BYTES:
        raise ValueError(f"{label} is over {_MAX_BYTES // 1024} KiB, too large for a config.")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise error_at(label, line, "This is not UTF-8 text. Save the file as UTF-8.") from None
    return (_parse_json if label.lower().endswith(".json") else parse_yaml)(text, label)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"The key {key!r} is given twice. Keep one.")
        data[key] = value
    return data


def _parse_json(text: str, label: str) -> Document:
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        message = f"Not valid JSON: {error.msg}. For comments and looser syntax, use YAML."
        raise error_at(label, error.lineno, message) from None
    except (ValueError, RecursionError) as error:
        message = TOO_DEEP if isinstance(error, RecursionError) else str(error)
        raise ValueError(f"{label}: {message}") from None
    lines: dict[Path, int] = {}
    document = Document(data, label, lines)
    # The parser gives no positions, but keys and strings come in the text's own order.
    strings = _JSON_STRING.finditer(text)
    line, position = 1, 0
    for path, value in values_with_paths(data):
        for _ in range((bool(path) and isinstance(path[-1], str)) + isinstance(value, str)):
            start = next(strings).start()
            line, position = line + text.count("\n", position, start), start
            for depth in range(1, len(path) + 1):
                lines.setdefault(path[:depth], line)
    return document
