"""Reads YAML as people type it, into plain data only."""

from __future__ import annotations

import re
from typing import Any

from envkit._extras import require
from envkit.config.document import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_LARGE, Document, error_at
from envkit.specs.structure import Path

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map")}
# YAML 1.1 would read `1e-3` and `None` as text, `010` as 8 and `1:30` as 90.
_INTEGER = re.compile(r"[-+]?\d+(_\d+)*")
_FLOAT = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|inf)")
_DEFAULT_FIX = "Check the indentation, and quote text that holds ': ' or '#'."


def parse_yaml(text: str, label: str) -> Document:
    yaml = require("yaml", "yaml")
    lines: dict[Path, int] = {}
    try:
        _measure(yaml, text, label)
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        data = None if root is None else _convert(loader, root, (), lines, label)
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, (error.context, error.problem)))
        fix = "Indent with spaces, not tabs." if "'\\t'" in problem else _DEFAULT_FIX
        if "\xa0" in text:
            fix = "The file has non-breaking spaces, as pasted text may. Use plain ones."
        line = error.problem_mark.line + 1
        raise error_at(label, line, f"Not valid YAML: {problem}. {fix}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{label}: Not valid YAML: {str(error).splitlines()[0]}.") from None
    return Document(data, label, lines)


def _measure(yaml: Any, text: str, label: str) -> None:
    """Refuses what would be too large or deep once aliases are expanded, without expanding."""
    anchored: dict[str, tuple[int, int]] = {}
    opened: list[list[Any]] = []  # Each open container's anchor, first value and deepest level.
    count = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth = len(opened)
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, start, depth = opened.pop()
            anchored[anchor] = count - start, depth - len(opened)
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchored.get(event.anchor, (1, 0))
            is_cycle = any(anchor == event.anchor for anchor, _, _ in opened)
            count, depth = count + size, MAX_DEPTH + 1 if is_cycle else depth + height
        elif isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append([event.anchor, count, depth + 1])
            count += 1
        if opened:
            opened[-1][2] = max(opened[-1][2], depth)
        if depth > MAX_DEPTH or count > MAX_VALUES:
            message = TOO_LARGE if count > MAX_VALUES else TOO_DEEP
            raise error_at(label, event.start_mark.line + 1, message)


def _convert(loader: Any, node: Any, path: Path, lines: dict[Path, int], label: str) -> Any:
    line = node.start_mark.line + 1
    lines.setdefault(path, line)
    if node.tag == _TAG + "timestamp":
        return node.value
    if node.tag not in _PLAIN_TAGS:
        raise error_at(label, line, f"The tag {node.tag!r} is not allowed. Write plain data.")
    if node.id == "sequence":
        return [_convert(loader, v, (*path, i), lines, label) for i, v in enumerate(node.value)]
    if node.id == "scalar":
        try:
            return _scalar(loader, node)
        except (ValueError, LookupError):
            raise error_at(label, line, f"Cannot read {node.value!r:.60}. Quote it.") from None
    seen = set()
    for key, _ in node.value:
        if key.id != "scalar":
            raise error_at(label, key.start_mark.line + 1, "A key must be a name.")
        if key.value in seen and not hasattr(node, "merged"):
            message = f"The key {key.value!r} is given twice. Keep one."
            raise error_at(label, key.start_mark.line + 1, message)
        seen.add(key.value)
    # Merging may repeat keys, on purpose, and an alias brings this node here again.
    loader.flatten_mapping(node)
    node.merged = True
    data = {}
    for key, value in node.value:
        lines[(*path, key.value)] = key.start_mark.line + 1
        data[key.value] = _convert(loader, value, (*path, key.value), lines, label)
    return data


def _scalar(loader: Any, node: Any) -> Any:
    if node.style is None:
        if _INTEGER.fullmatch(node.value):
            return int(node.value)
        if _FLOAT.fullmatch(node.value):
            return float(node.value)
        if node.value == "None":
            return None
        if ":" in node.value:
            return node.value
    return loader.construct_object(node)
