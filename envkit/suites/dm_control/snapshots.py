"""Saves and restores a control-suite task in place: its data, its model and its own state."""

from __future__ import annotations

import copy
import weakref
from typing import Any, NamedTuple

from envkit.bridges.saving.mujoco_data import SavedData, has_same_sizes, why_too_old
from envkit.bridges.saving.mujoco_model import ModelFields, SavedModel
from envkit.bridges.saving.object_state import ObjectState, load_objects, save_objects
from envkit.errors import UnsupportedError
from envkit.suites.opengl import import_dm_control

# Kept outside the bridge, whose copies would turn the views into arrays of their own.
_FIELDS: weakref.WeakKeyDictionary[Any, ModelFields] = weakref.WeakKeyDictionary()


def _fields(physics: Any) -> ModelFields:
    if physics.model not in _FIELDS:
        _FIELDS[physics.model] = ModelFields(physics.model.ptr)
    return _FIELDS[physics.model]


class _Saved(NamedTuple):
    name: str
    objects: ObjectState
    model: SavedModel
    data: SavedData


def _nothing(item: Any, name: str, value: Any) -> bool:
    return False


def save_task(name: str, source: Any) -> _Saved:
    if reason := why_too_old():
        raise UnsupportedError(f"control:{name}: {reason}")
    physics = source.physics
    objects = save_objects([source, source.task], _nothing, [physics])
    return _Saved(name, objects, SavedModel(_fields(physics)), SavedData(physics.data.ptr))


def restore_task(name: str, source: Any, saved: _Saved) -> None:
    if name != saved.name:
        raise ValueError(
            f"Cannot restore a snapshot of control:{saved.name} into control:{name}. "
            "Restore a snapshot into the stack that made it."
        )
    physics = source.physics
    mujoco = import_dm_control("dm_control.mujoco")
    data = saved.data.opened(physics.data.ptr)
    load_objects([source, source.task], saved.objects, _nothing, [physics])
    if _fields(physics).sizes != saved.model.sizes or not has_same_sizes(data, physics.data.ptr):
        # A parameter has been compiled in since, and has changed the model's layout.
        physics._reload_from_model(mujoco.wrapper.MjModel(copy.copy(data.model)))
    if saved.model.restore(_fields(physics)) and physics.model.nhfield and physics._contexts:
        # A context holds the terrain. The next one reads it afresh.
        physics._free_rendering_contexts()
    saved.data.restore(physics.data.ptr)
