"""Saves and restores a control-suite task in place: its data, its model and its own state."""

from __future__ import annotations

import copy
import weakref
from typing import Any, NamedTuple

from envkit._extras import require
from envkit.bridges.mujoco_model import ModelFields
from envkit.bridges.object_state import ObjectState, load_objects, save_objects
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
    sizes: list[int]
    model: tuple[bytes, list[Any]]
    data: Any


def _nothing(item: Any, name: str, value: Any) -> bool:
    return False


def save_task(name: str, source: Any) -> _Saved:
    mujoco = require("mujoco", "control")
    # Only `restore_task` calls it, but by then the user has relied on the snapshot.
    if not hasattr(mujoco, "mj_copyData"):
        raise UnsupportedError(
            f"control:{name}: snapshots need mujoco 3.5 or later, and this is "
            f"{mujoco.__version__}. Run: pip install --upgrade dm_control mujoco"
        )
    physics = source.physics
    fields = _fields(physics)
    objects = save_objects([source, source.task], _nothing, [physics])
    # All of the data: a step reads fields that the step before it derived.
    return _Saved(name, objects, fields.sizes, fields.read(), copy.copy(physics.data.ptr))


def restore_task(name: str, source: Any, saved: _Saved) -> None:
    if name != saved.name:
        raise ValueError(
            f"Cannot restore a snapshot of control:{saved.name} into control:{name}. "
            "Restore a snapshot into the stack that made it."
        )
    physics = source.physics
    mujoco = import_dm_control("dm_control.mujoco")
    load_objects([source, source.task], saved.objects, _nothing, [physics])
    if _fields(physics).sizes != saved.sizes or physics.data.ptr.nbuffer != saved.data.nbuffer:
        # A parameter has been compiled in since, and has changed the model's layout.
        physics._reload_from_model(mujoco.wrapper.MjModel(copy.copy(saved.data.model)))
    fields = _fields(physics)
    if fields.read() != saved.model:
        fields.write(*saved.model)
        if physics.model.nhfield and physics._contexts:
            # A context holds the terrain. The next one reads it afresh.
            physics._free_rendering_contexts()
    mujoco.mj_copyData(physics.data.ptr, physics.model.ptr, saved.data)
