"""Reads the JSON files of a folder, which may have come from anywhere."""

from __future__ import annotations

import json
import pathlib
from typing import Any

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
