"""Carries edits and state into a copy of a Gymnasium environment that is built anew when copied."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit.bridges.saving.gym_state import load_source, save_by_parts
from envkit.bridges.saving.mujoco_model import ModelFields
from envkit.errors import cannot_copy

_DATA = (type(None), bool, int, float, str, np.generic, np.ndarray, np.random.Generator)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_data, value.values() if type(value) is dict else value))
    return isinstance(value, _DATA)


def _is_model(value: Any) -> bool:
    return type(value).__name__ == "MjModel"


def edits_of(source: Any) -> dict[str, Any]:
    """What a copy of `source` lacks: its plain attributes, and its state where that is exact."""
    return {"attributes": _attributes_of(source), "state": save_by_parts(source, source)}


def apply_edits(source: Any, edits: dict[str, Any]) -> None:
    _apply(source, edits.get("attributes", {}))
    if edits.get("state") is not None:
        load_source(source, edits["state"])


def _attributes_of(source: Any, depth: int = 0) -> dict[str, Any]:
    """The plain attributes and MuJoCo model of a source, and of the environments that it holds."""
    attributes = getattr(getattr(source, "unwrapped", source), "__dict__", {})
    if depth > 2 or not (depth or "_ezpickle_args" in attributes):
        return {}
    return {
        "own": {k: v for k, v in attributes.items() if _is_data(v) or _is_model(v)},
        "held": {
            k: _attributes_of(v, depth + 1)
            for k, v in attributes.items()
            if hasattr(type(v), "step")
        },
    }


def _apply(source: Any, edits: dict[str, Any]) -> None:
    if not edits:
        return
    attributes = vars(core := getattr(source, "unwrapped", source))
    for name, value in edits["own"].items():
        live = attributes.get(name)
        if _is_model(value):
            old, new = ModelFields(value, assets=True), ModelFields(live, assets=True)
            if old.sizes != new.sizes:
                raise cannot_copy(
                    core, "its model has been replaced. Load the new one by xml_file."
                )
            new.write(*old.read())
        elif not (isinstance(live, np.ndarray) and np.array_equal(live, value)):  # Perhaps a view.
            attributes[name] = value
    for name, inner in edits["held"].items():
        _apply(attributes.get(name), inner)
