"""Reads the JSON files of a folder, which may have come from anywhere."""

from __future__ import annotations

import json
import math
import pathlib
import re
from typing import Any

from envkit.specs.conversions.serialization import MAX_ELEMENTS

_MAX_BYTES = 2**25


def read_document(path: pathlib.Path) -> dict[str, Any]:
    """The object in the file. A `ValueError` gives the cause; the caller names the file."""
    if not path.is_file():
        raise ValueError("it is not a regular file")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
    try:
        document = json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def read_run(folder: pathlib.Path, identifier: Any) -> dict[str, Any] | None:
    """The file in `runs` that an episode's note names, if there is one."""
    path = folder / "runs" / f"{identifier}.json"
    if not re.fullmatch("[0-9a-f]{32}", str(identifier)) or not path.exists():
        return None
    try:
        return read_document(path)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}.") from error


def require_small_row(document: dict[str, Any]) -> None:
    """Refuses spec JSON whose leaves have too many elements, since building one visits them all."""
    pending: list[Any] = [document]
    total = 0
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            pending += (part.get(key) for key in ("spec", "info", "items"))
            shape = (
                [part.get("num_values")] if part.get("type") == "OneHotArray" else part.get("shape")
            )
            if isinstance(shape, list):
                total += math.prod(max(size, 1) for size in shape[:32] if isinstance(size, int))
    if total > MAX_ELEMENTS:
        raise ValueError(f"one row is over the limit of {MAX_ELEMENTS} elements")
