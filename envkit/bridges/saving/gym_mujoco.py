"""Finds and saves the MuJoCo side of Gymnasium environments: models, data and cameras."""

from __future__ import annotations

import functools
import gc
import itertools
import logging
import types
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit._extras import require
from envkit.bridges.saving.mujoco_data import SavedData, has_same_sizes, why_too_old
from envkit.bridges.saving.mujoco_model import ModelFields, SavedModel
from envkit.bridges.saving.object_state import View
from envkit.core.local_functions import held_by

# Their objects hold state outside Python, which a copy of attributes does not reach.
ENGINES = frozenset({"Box2D", "mujoco", "mujoco_py", "ale_py", "stable_retro", "retro"})
INERT = (type(None), int, float, str, bytes, np.generic, type, types.ModuleType, logging.Logger)
_CAMERA = ("lookat", "distance", "azimuth", "elevation")
# By the id of a model's holder, and its name there. On the holder, they would be saved and copied.
_FIELDS: dict[tuple[int, str], ModelFields] = {}


class InexactError(Exception):
    """Its message is the cause and the fix."""


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


@functools.lru_cache(maxsize=1024)
def _role(kind: Any) -> str | None:
    names = {base.__name__ for base in kind.__mro__}
    if _package(kind) == "mujoco" and kind.__name__ in ("MjModel", "MjData", "Renderer"):
        return kind.__name__
    if "MujocoRenderer" in names:
        return "MujocoRenderer"
    is_enum = hasattr(kind, "__members__")
    is_foreign = (_package(kind) in ENGINES and not is_enum) or "EzPickle" in names
    return "foreign" if is_foreign else None


def is_engine(value: Any) -> bool:
    """Whether it is a model, data or a renderer, which a restore leaves where it is."""
    return _role(value.__class__) not in (None, "foreign")


class PhysicsEngine:
    """The models, data and renderers that are attributes of `holders`, each under its place."""

    def __init__(self, holders: list[Any], name: str) -> None:
        self.holders, self.name = holders, name
        found: dict[int, tuple[tuple[int, str], Any]] = {}
        for index, holder in enumerate(holders):
            for key in sorted(key for key, item in vars(holder).items() if is_engine(item)):
                found.setdefault(id(vars(holder)[key]), ((index, key), vars(holder)[key]))
        self.models, self.data, self.renderers = (
            {place: item for place, item in found.values() if _role(item.__class__) == role}
            for role in ("MjModel", "MjData", "MujocoRenderer")
        )
        self.parts = [*self.models.values(), *self.data.values(), *self.renderers.values()]

    def fields(self, place: tuple[int, str]) -> ModelFields:
        holder, model = self.holders[place[0]], self.models[place]
        key = id(holder), place[1]
        if key not in _FIELDS:
            weakref.finalize(holder, _FIELDS.pop, key, None)
        if key not in _FIELDS or _FIELDS[key].model is not model:
            _FIELDS[key] = ModelFields(model)
        return _FIELDS[key]

    def checksums(self) -> list[int]:
        """Of the names and large assets, which are not saved. Stock tasks never change them."""
        if all(_package(type(item)).startswith("gymnasium") for item in self.holders):
            return []
        parts = ((self.fields(p).left_out.values(), m.names) for p, m in self.models.items())
        return [zlib.crc32(part) for assets, names in parts for part in (*assets, names)]

    def views(self, ignores: Callable[[Any, str, Any], bool], shared: Sequence[Any]) -> list[View]:
        """The arrays in the holders' attributes that share memory with the engine or each other.

        Raises:
            InexactError: Something there would not follow a restore.
        """
        if self.data and (reason := why_too_old()):
            raise InexactError(f"{self.name} runs on MuJoCo, whose {reason}")
        if (self.data and not self.models) or any(model.nplugin for model in self.models.values()):
            cause = "uses MuJoCo plugins" if self.models else "has no MjModel as an attribute"
            raise InexactError(f"{self.name} {cause}. Give it snapshot() and restore(snapshot).")
        live = {id(item) for item in (*self.holders, *self.parts)}
        seen, views = {*live, *map(id, shared)}, []
        by_owner: dict[int, tuple[Any, str, list[Any]]] = {}
        for holder in self.holders:
            for name, value in vars(holder).items():
                if isinstance(value, INERT) or ignores(holder, name, value):
                    continue
                where = f"{type(holder).__name__}.{name}"
                for array in self._arrays(value, where, seen, live):
                    owner = array
                    while isinstance(owner.base, np.ndarray):
                        owner = owner.base
                    if type(owner.base).__name__ == "PyCapsule":
                        views.append(self._view(array, where))
                    else:
                        by_owner.setdefault(id(owner), (owner, where, []))[2].append(array)
        for owner, where, arrays in by_owner.values():
            is_plain = owner.flags.forc and not owner.dtype.hasobject
            # The memory may be another attribute's, such as a bytearray's.
            is_borrowed = id(getattr(owner.base, "obj", owner.base)) in seen
            if is_borrowed or (len(arrays) > 1 and not is_plain):
                raise InexactError(
                    f"{where} shares memory that a copy would not. Keep a copy of it."
                )
            if len(arrays) > 1:
                views += (View.of(array, owner) for array in arrays if array is not owner)
        return views

    def require_copyable(self, item: Any, where: str, is_attribute: bool) -> None:
        """A subclass's further demands on each object that the attribute `where` leads to."""

    def _view(self, array: Any, where: str) -> View:
        for part in (*self.data.values(), *self.models.values()):
            names = (name for name in dir(part) if name[0] != "_")
            for path in itertools.chain(names, ("opt.gravity", "opt.wind", "opt.magnetic")):
                field = functools.reduce(lambda x, name: getattr(x, name, 0), path.split("."), part)
                if isinstance(field, np.ndarray) and np.may_share_memory(array, field):
                    return View.of(array, part, path)
        raise InexactError(f"{where} is a view of memory that is not saved. Keep a copy of it.")

    def _arrays(self, root: Any, where: str, seen: set[int], live: set[int]) -> Iterator[Any]:
        """Every array that a deep copy of `root` would copy."""
        pending = [root]
        while pending:
            item = pending.pop()
            if isinstance(item, INERT) or id(item) in seen:
                continue
            seen.add(id(item))
            self.require_copyable(item, where, item is root)
            if isinstance(item, np.ndarray):
                pending += item.flat if item.dtype.hasobject else ()
                yield from [item] if item.size else ()
            elif _role(item.__class__) is not None:
                raise InexactError(
                    f"{where} holds a {type(item).__name__}, whose state a copy loses. Look it up "
                    "where it is used, or give the environment snapshot() and restore(snapshot)."
                )
            elif isinstance(item, types.FunctionType):
                # One that is itself an attribute stays with its own environment.
                if item is not root and any(id(held) in live for held in held_by(item).values()):
                    raise InexactError(
                        f"{where} holds a function that closes over the environment, and would not "
                        "follow it into another. Make that a method."
                    )
            elif not isinstance(item, (np.random.Generator, np.random.RandomState)):
                pending += gc.get_referents(item)


class SavedEngine(NamedTuple):
    models: dict[tuple[int, str], SavedModel]
    data: dict[tuple[int, str], SavedData]
    cameras: dict[tuple[int, str], dict[str, Any] | None]
    checksums: list[int]


def _camera(renderer: Any) -> dict[str, Any] | None:
    """A free camera is aimed at wherever the bodies are when the first frame is drawn."""
    if renderer.viewer is None:
        return renderer.default_cam_config
    camera = {name: getattr(renderer.viewer.cam, name) for name in _CAMERA}
    return {**(renderer.default_cam_config or {}), **camera, "lookat": camera["lookat"].copy()}


def save_engine(engine: PhysicsEngine) -> SavedEngine:
    return SavedEngine(
        {place: SavedModel(engine.fields(place)) for place in engine.models},
        {place: SavedData(data) for place, data in engine.data.items()},
        {place: _camera(renderer) for place, renderer in engine.renderers.items()},
        engine.checksums(),
    )


def require_same_engine(engine: PhysicsEngine, saved: SavedEngine) -> None:
    places = [*engine.models, *engine.data, *engine.renderers]
    if (
        places != [*saved.models, *saved.data, *saved.cameras]
        or any(engine.fields(place).sizes != model.sizes for place, model in saved.models.items())
        or not all(has_same_sizes(saved.data[p].opened(d), d) for p, d in engine.data.items())
    ):
        cause = "another MuJoCo model"
    elif engine.checksums() != saved.checksums:
        cause = "a MuJoCo model with other names, textures or meshes, which are not saved"
    else:
        return
    raise ValueError(
        f"Cannot restore a snapshot into {engine.name}, which now has {cause}. Restore it into one "
        "with the same model, or give the environment snapshot() and restore(snapshot)."
    )


def load_engine(engine: PhysicsEngine, saved: SavedEngine) -> None:
    changed = [model.restore(engine.fields(place)) for place, model in saved.models.items()]
    for place, data in saved.data.items():
        data.restore(engine.data[place])
    for place, camera in saved.cameras.items():
        renderer = engine.renderers[place]
        if camera is not None:
            renderer.default_cam_config = dict(camera)
        if (viewer := renderer.viewer) is not None:
            renderer._set_cam_config()
            for terrain in range(renderer.model.nhfield if any(changed) else 0):
                viewer.make_context_current()
                require("mujoco", "mujoco").mjr_uploadHField(renderer.model, viewer.con, terrain)
