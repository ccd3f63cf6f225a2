"""Arguments as JSON-ready data, and back. What JSON lacks is a mapping with one `$` key."""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit import specs
from envkit.core.record import Opaque, is_number_type, kept
from envkit.errors import UnsupportedError

_TAGS = ("$array", "$pairs", "$spec", "$tuple")


def encode(value: Any, keep_tuples: bool) -> Any:
    """Raises `UnsupportedError`, with what was found, for a value that is not data."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, enum.Enum):
        value = kept(value)
    if isinstance(value, Opaque) and value.value is not None:
        return value.value  # A member of a `str` or `int` enum equals its value.
    if isinstance(value, (np.number, np.bool_, np.str_)):
        return encode(value.item(), keep_tuples)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"$array": [value.tolist(), value.dtype.name]}
    if isinstance(value, np.dtype) or is_number_type(value):
        return np.dtype(value).name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Array):
        return {"$spec": json.loads(specs.to_json(value))}
    if isinstance(value, Mapping):
        pairs = [[encode(k, True), encode(v, keep_tuples)] for k, v in value.items()]
        plain = all(isinstance(key, str) and key not in _TAGS for key, _ in pairs)
        return dict(pairs) if plain else {"$pairs": pairs}
    if type(value) in (list, tuple) or (isinstance(value, (set, range)) and not keep_tuples):
        items = [encode(item, keep_tuples) for item in value]
        return {"$tuple": items} if keep_tuples and isinstance(value, tuple) else items
    raise UnsupportedError(f"a {value.kind if isinstance(value, Opaque) else type(value).__name__}")


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, Mapping):
        return data
    if len(data) != 1 or next(iter(data)) not in _TAGS:
        return {key: decode(value) for key, value in data.items()}
    ((tag, content),) = data.items()
    if tag == "$spec":
        return specs.from_json(json.dumps(content))
    if tag == "$tuple":
        return tuple(decode(content))
    if tag == "$pairs":
        return dict(decode(content))
    values, dtype = content
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"An $array holds numbers, not {dtype!r}.")
    return np.array(values, dtype)
