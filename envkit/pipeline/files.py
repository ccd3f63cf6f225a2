"""Pipeline files, format 1. docs/pipelines.md describes it."""

from __future__ import annotations

import json
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit import specs, transforms
from envkit._arguments import optional_seed, signature_of, whole_number
from envkit._files import atomic_write
from envkit._types import FilePath
from envkit.config.values import decode, encode
from envkit.config.wrapper_names import find_wrapper, name_of
from envkit.core.extraction import has_only_transforms, parts_of
from envkit.core.layer import Part, StatefulWrapper, TransformWrapper, as_wrapper, require_specs
from envkit.core.specs_only import SpecsOnly
from envkit.errors import UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.keys import treating_masks
from envkit.specs.masks import is_mask
from envkit.specs.structure import path_name
from envkit.transforms.base import Transform
from envkit.transforms.chain import StepChain
from envkit.transforms.rewards import RewardDelay
from envkit.transforms.stateful import OnField, Stateful
from envkit.transforms.statistics import is_empty, statistics_from_data, statistics_to_data
from envkit.transforms.trials import first_to_differ

_KEY, _FORMAT = "envkit_pipeline", 1
_MAX_BYTES, _MAX_LAYERS = 2**28, 1000
_LAYER_KEYS = {"name", "kwargs", "transforms", "seed", "stream", "statistics", "skips_masks"}
_REGISTER = "envkit.config.register_wrapper"


def write(path: FilePath, chain: StepChain, parts: Sequence[Part]) -> None:
    document = {
        _KEY: _FORMAT,
        "source_spec": json.loads(specs.to_json(chain.source_spec)),
        "spec": json.loads(specs.to_json(chain.spec)),
        "layers": [_entry(part) for part in parts],
    }
    data = json.dumps(document).encode()
    if len(data) > _MAX_BYTES or len(parts) > _MAX_LAYERS:
        raise UnsupportedError(
            f"Pipeline.save: a file holds at most 256 MiB and {_MAX_LAYERS} layers."
        )
    with atomic_write(pathlib.Path(path).expanduser()) as file:
        file.write(data)


def _refusal(part: Part, cause: str, fix: str) -> UnsupportedError:
    return UnsupportedError(f"Pipeline.save: {part.link.name} cannot be saved: {cause}. {fix}")


def _entry(part: Part) -> dict[str, Any]:
    link, arguments = part.link, dict(part.arguments)
    entry: dict[str, Any] = {"name": name_of(part.kind), "kwargs": {}}
    if part.kind is TransformWrapper:
        entry.update(name=TransformWrapper.__name__, transforms=_transform_names(part, arguments))
    elif entry["name"] is None and part.kind is not StatefulWrapper:
        raise _refusal(part, "it is not registered", f"Use {_REGISTER}.")
    if link.transform.draws:
        arguments.pop("seed", None)
        entry.update(seed=link.seed, stream=link.stream)
    if _skips_masks(link.transform):
        entry["skips_masks"] = True
    for key, value in arguments.items():
        try:
            entry["kwargs"][key] = encode(value, keep_tuples=True)
        except UnsupportedError as found:
            fix = f"Give plain data, or write it as a class and use {_REGISTER}."
            raise _refusal(part, f"its argument {key!r} holds {found}", fix) from None
    if link.statistics is not None:
        if is_empty(link.statistics):
            raise _refusal(part, "its statistics are empty", "Take the pipeline after training.")
        names = [path_name(leaf.path) for leaf in link.transform.leaves]
        entry["statistics"] = statistics_to_data(link.statistics, names)
    # A file that cannot be loaded must not replace one that can.
    try:
        rebuilt = _part(json.loads(json.dumps(entry)), link.transform.source_spec)
        require_specs(link.name, link.transform.spec, rebuilt.link.transform.spec)
        if first_to_differ([link, rebuilt.link]) is not None:
            raise ValueError("it then gives other values")
    except (ValueError, TypeError, AttributeError, UnsupportedError) as error:
        cause = f"its arguments and specs alone do not build it again ({error})"
        raise _refusal(part, cause, "Give it all that it needs as arguments.") from error
    return entry


def _skips_masks(transform: Any) -> bool:
    if not isinstance(transform, OnField):
        return False
    return any(map(is_mask, {*transform.structure.paths} - {x.path for x in transform.leaves}))


def _transform_names(part: Part, arguments: dict[str, Any]) -> dict[str, str]:
    """Takes the classes of transforms out of a plain TransformWrapper's arguments."""
    names = {}
    for field, transform in zip(FIELDS, part.link.transform.transforms, strict=True):
        kind = type(transform)
        if getattr(arguments.get(field), "name", None) == kind.__name__:
            name = kind.__name__ if vars(transforms).get(kind.__name__) is kind else name_of(kind)
            if name is None:
                raise _refusal(part, f"{kind.__name__} is not registered", f"Use {_REGISTER}.")
            names[field] = name
            del arguments[field]
    return names


def read(path: FilePath) -> tuple[EnvironmentSpec, list[Part]]:
    with pathlib.Path(path).expanduser().open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise ValueError("it is over 256 MiB")
        return _pipeline(json.loads(data))
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        IndexError,
        OverflowError,
        RecursionError,
        UnsupportedError,
    ) as error:
        cause = (
            f"it lacks the key {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        )
        if isinstance(error, (json.JSONDecodeError, UnicodeDecodeError)):
            cause = f"it is damaged, or is not JSON ({cause}). Save it again"
        raise ValueError(f"{path} cannot be loaded as a pipeline: {cause}.") from None


def _pipeline(document: Any) -> tuple[EnvironmentSpec, list[Part]]:
    if not isinstance(document, dict) or _KEY not in document:
        raise ValueError("Pipeline.save did not write it")
    if type(document[_KEY]) is not int:
        raise ValueError(f"its format must be a whole number, got {document[_KEY]!r:.20}")
    if document[_KEY] != _FORMAT:
        raise ValueError(
            f"it has format {document[_KEY]!r:.20}, and this envkit reads {_FORMAT}. Upgrade envkit"
        )
    if not isinstance(document["layers"], list) or len(document["layers"]) > _MAX_LAYERS:
        raise ValueError(f"its layers must be a list of at most {_MAX_LAYERS}")
    source, last = (
        EnvironmentSpec(*specs.from_json(json.dumps(document[key])))
        for key in ("source_spec", "spec")
    )
    parts: list[Part] = []
    for entry in document["layers"]:
        parts.append(_part(entry, parts[-1].link.transform.spec if parts else source))
    # A file from 0.2.0 states a delayed reward's bounds without the sum that LAST pays.
    is_stated = not any(isinstance(part.link.transform, RewardDelay) for part in parts)
    if is_stated and (lines := diff(last, parts[-1].link.transform.spec if parts else source)):
        raise ValueError(f"its layers do not give the specs that it states ({'; '.join(lines)})")
    return source, parts


def _part(entry: Any, spec: EnvironmentSpec) -> Part:
    name = entry["name"]
    if unknown := set(entry) - _LAYER_KEYS:
        raise ValueError(f"{name} has the unknown key {min(unknown)!r:.40}")
    kind = TransformWrapper if "transforms" in entry else find_wrapper(name)
    # Before it is built, since another wrapper might open files.
    if not isinstance(kind, type) or not (issubclass(kind, Stateful) or has_only_transforms(kind)):
        raise ValueError(f"{name} is not made of transforms")
    named = {field: _transform(item) for field, item in entry.get("transforms", {}).items()}
    # The policy of a file from 0.2.0 has learnt from masks that were treated like any other leaf.
    with treating_masks(not entry.get("skips_masks")):
        layer = as_wrapper(kind)(SpecsOnly(spec), **_arguments(kind, entry["kwargs"]), **named)
    (part,) = parts_of(layer) or []
    if part.link.transform.draws:
        part.link.seed = optional_seed(name, entry["seed"])
        part.link.stream = whole_number(name, "stream", entry["stream"], 1, 2**31)
    if (held := part.link.statistics) is not None:
        saved = statistics_from_data(entry["statistics"])
        shapes = [{k: np.shape(m.mean) for k, m in s.moments.items()} for s in (held, saved)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"{name} needs statistics of {shapes[0]}, and has those of {shapes[1]}"
            )
        held.moments = saved.moments
    return part


def _arguments(kind: Any, stored: Any) -> dict[str, Any]:
    """0.2.0 stored a switch as it was given, so that null may stand for False."""
    switches = {
        name for name, item in signature_of(kind.__init__).items() if item.annotation == "bool"
    }
    return {
        key: bool(x) if key in switches and not isinstance(x, str) else x
        for key, x in decode(stored).items()
    }


def _transform(name: str) -> type[Transform]:
    kind = getattr(transforms, name) if name in transforms.__all__ else find_wrapper(name)
    if not isinstance(kind, type) or not issubclass(kind, Transform):
        raise ValueError(f"{name} is not a transform")
    return kind
