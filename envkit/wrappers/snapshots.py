"""What a snapshot holds, and how one layer's share of it is copied."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

import numpy as np

_IMMUTABLE = (type(None), bool, int, float, str, bytes, np.generic)
_DATA = (*_IMMUTABLE, np.ndarray, list, tuple, dict, set)


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A stack's saved state. Its fields are for `restore` alone, and it is no storage format."""

    layer: str
    state: Any
    inner: Any = None


def copy_state(state: dict[str, Any], layer: Any) -> dict[str, Any]:
    """Deep-copies a layer's attributes, but not the layers inside or the objects they own.

    A wrapper that keeps `environment.physics` must still hold the live one after a restore.
    """
    if all(isinstance(value, _IMMUTABLE) for value in state.values()):
        return dict(state)
    shared = {id(layer): layer}
    while (layer := _inside(layer)) is not None and id(layer) not in shared:
        shared[id(layer)] = layer
        for value in getattr(layer, "__dict__", {}).values():
            if not isinstance(value, _DATA) and value is not _inside(layer):
                shared[id(value)] = value
    return copy.deepcopy(state, shared)


def _inside(layer: Any) -> Any:
    attributes = getattr(layer, "__dict__", {})
    return attributes.get("_environment", attributes.get("env"))
