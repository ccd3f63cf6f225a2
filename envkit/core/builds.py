"""Says how a layer was built, so that a snapshot is restored only into its like."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array

from envkit._arguments import signature_of
from envkit._types import SpecTree
from envkit.core.record import Opaque, is_number_type, kept, record_of, settings_of
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.printing import describe
from envkit.specs.structure import Path, leaves_with_paths, path_name


class Build(NamedTuple):
    """A layer's name, and the settings that its state depends on, as plain data."""

    name: str
    settings: dict[str, Any]
    # For a bridge, the class of its source.
    source: str = ""
    # The lists given to a user's own class. Each may be a log that grew between two builds.
    growing: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, spec: EnvironmentSpec | None = None, /, **settings: Any) -> Build:
        plain = {key: _plain(value) for key, value in settings.items()}
        if spec is not None:
            plain |= {f"the {f} spec": _text(part) for f, part in zip(FIELDS, spec, strict=True)}
        return cls(name, plain)

    def difference(self, other: Build) -> str | None:
        """The first setting that `other`, which made a snapshot, has differently."""
        for key in {**self.settings, **other.settings}:
            ours: Any = self.settings.get(key)
            theirs: Any = other.settings.get(key)
            if key == _TASK and None in (ours, theirs):
                continue  # The same task may have been built by hand.
            if key in self.growing and key in other.growing:
                ours, theirs = ours[: len(theirs)], theirs[: len(ours)]
            # By text too, since NaN differs from itself.
            if ours != theirs and repr(ours) != repr(theirs) and _OBJECT not in (ours, theirs):
                return f"{key} is {theirs!r:.80} there, and {ours!r:.80} here"
        return None


_TASK = "the task"
# An object that is neither data nor a function, such as shared statistics, is not compared.
_OBJECT = "an object"


def build_of(
    layer: Any,
    spec: EnvironmentSpec | None,
    ignored: Collection[str],
    source: str = "",
    task: Callable[[], Any] | None = None,
) -> Build:
    """A wrapper's build. Its seeds do not count, since a snapshot holds the generators."""
    record = record_of(layer)
    if record.build is None:
        settings = {k: v for k, v in without_seeds(settings_of(layer)).items() if k not in ignored}
        growing = tuple(k for k, v in settings.items() if type(v) is list and _may_grow(layer, k))
        settings[_TASK] = kept(task()) if task else None
        if record.origin is not None and settings[_TASK] is None:
            settings[_TASK] = [record.origin.name, _task_arguments(record.origin.arguments)]
        build = Build.of(type(layer).__name__, spec, **settings)
        size = build.settings.get("size")
        if isinstance(size, list) and len(size) == 2 and size[0] == size[1]:
            build.settings["size"] = size[0]  # One number stands for both sides of an image.
        record.build = build._replace(source=source, growing=growing)
    return record.build


def _may_grow(layer: Any, name: str) -> bool:
    """Whether the parameter may take a list to add to: it is not annotated as anything else."""
    parameter = signature_of(type(layer).__init__).get(name)
    return parameter is not None and (
        parameter.annotation is parameter.empty or "list" in str(parameter.annotation).lower()
    )


def without_seeds(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """All but those whose names end in `seed`. A switch, such as `reseed`, is no seed."""
    return {k: v for k, v in arguments.items() if not k.endswith("seed") or isinstance(v, bool)}


def _task_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a suite's arguments that decide which task it is."""
    found = without_seeds(arguments)
    found.pop("render_mode", None)
    if isinstance(inner := found.get("task_kwargs"), dict):  # dm_control's seed is in there.
        found["task_kwargs"] = {k: v for k, v in inner.items() if k != "random"}
        if not found["task_kwargs"]:
            del found["task_kwargs"]
    return found


def _text(spec: SpecTree) -> str:
    def line(path: Path, leaf: object) -> str:
        words = describe(leaf) if isinstance(leaf, Array) else [type(leaf).__name__]
        return " ".join((path_name(path), *words)).strip()

    return "; ".join(line(path, leaf) for path, leaf in leaves_with_paths(spec))


def _plain(value: Any) -> Any:
    """The same for the ways to write one argument: a list or a tuple, a dtype or its name."""
    if isinstance(value, Opaque):
        return (value.name or _OBJECT) if value.value is None else value.value
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, np.dtype) or is_number_type(value):
        return np.dtype(value).name
    if isinstance(value, Array):
        return _text(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, set)):
        items = [_plain(item) for item in value]
        return sorted(items, key=repr) if isinstance(value, set) else items
    return os.fspath(value) if isinstance(value, os.PathLike) else value
