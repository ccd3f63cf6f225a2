"""Spec trees to and from strict JSON. docs/specs.md describes the format."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray, StringArray

from envkit._types import SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import is_numeric
from envkit.specs.dtypes import as_dtype, kind_of
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.images import ROLES, ImageAxes, mark_of, with_axes
from envkit.specs.kinds import OneHotArray, OneOf, SpaceArray, TextArray
from envkit.specs.structure import Path, Structure, is_namedtuple

_VERSION = 1
_MAX_DEPTH = 64
MAX_ELEMENTS = 2**28
_MAPPINGS = {"dict": dict, "OrderedDict": collections.OrderedDict}
_SEQUENCES = {"tuple": tuple, "list": list}
_STRINGS = {"str": str, "bytes": bytes}
_known_namedtuples: list[type] = [EnvironmentSpec, OneOf]


def register_namedtuple(cls: type) -> None:
    """Makes `from_json` return this class for namedtuples of its name and fields."""
    _known_namedtuples.append(cls)


def _write_bound(bound: Any) -> Any:
    if isinstance(bound, list):
        return [_write_bound(item) for item in bound]
    return str(bound) if isinstance(bound, float) and not math.isfinite(bound) else bound


def _write_leaf(leaf: Array, path: Path) -> dict[str, Any]:
    data: dict[str, Any] = {"type": "Array", "name": leaf.name}
    if isinstance(leaf, TextArray):
        rule = {key: getattr(leaf, key) for key in ("min_length", "max_length", "charset")}
        return {**data, "type": "TextArray", **rule}
    if isinstance(leaf, StringArray):
        kind = leaf.string_type.__name__
        return {**data, "type": "StringArray", "shape": list(leaf.shape), "string_type": kind}
    if not is_numeric(leaf) or leaf.dtype.itemsize > 8:
        raise SpecError(f"cannot write dtype {leaf.dtype}", "Cast the leaf to a real type.", path)
    data["dtype"] = leaf.dtype.name
    if isinstance(leaf, (DiscreteArray, OneHotArray)):
        kind = "DiscreteArray" if isinstance(leaf, DiscreteArray) else "OneHotArray"
        return {**data, "type": kind, "num_values": leaf.num_values}
    data["shape"] = list(leaf.shape)
    if isinstance(leaf, BoundedArray):
        data["type"] = "BoundedArray"
        for side in ("minimum", "maximum"):
            bound = getattr(leaf, side)
            data[side] = _write_bound(bound.tolist()) if bound.size else 0
    if isinstance(leaf, SpaceArray):
        data["space"] = leaf.space
    if (axes := mark_of(leaf)) is not None:
        data["axes"] = axes.groups
    return data


def _write(node: Any, path: Path) -> dict[str, Any]:
    if isinstance(node, Array):
        return _write_leaf(node, path)
    if isinstance(node, Mapping):
        for key in node:
            if not isinstance(key, (str, int)):
                raise SpecError(f"cannot write the key {key!r}", "Use str or int keys.", path)
        kind = "OrderedDict" if isinstance(node, collections.OrderedDict) else "dict"
        return {"type": kind, "items": [[k, _write(v, (*path, k))] for k, v in node.items()]}
    if is_namedtuple(node):
        items = [[k, _write(v, (*path, k))] for k, v in node._asdict().items()]
        return {"type": "namedtuple", "name": type(node).__name__, "items": items}
    items = [_write(child, (*path, index)) for index, child in enumerate(node)]  # type: ignore[misc]
    return {"type": "list" if isinstance(node, list) else "tuple", "items": items}


def to_json(spec: SpecTree, *, indent: int | None = None) -> str:
    """`spec`, which is a spec tree or an `EnvironmentSpec`, as JSON text that any parser reads.

    `indent` is as for `json.dumps`. docs/specs.md describes the format.

    >>> from_json(to_json(BoundedArray((), "float32", 0, np.inf))).maximum.item()
    inf
    """
    import json  # Here, since most programs write no spec, and it is a tenth of envkit's import.

    Structure(spec)  # Refuses what is not a spec.
    document = {"version": _VERSION, "spec": _write(spec, ())}
    return json.dumps(document, indent=indent, allow_nan=False)


def _integer(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"expected a count, got {value!r:.40}")
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, got {value!r:.40}")
    return value


def _read_shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(map(_integer, sizes))
    if len(shape) > 32 or math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise ValueError(f"the shape is over the limit of {MAX_ELEMENTS} elements or 32 axes")
    return shape


def _read_bound(data: Any, dtype: np.dtype[Any]) -> Any:
    items = np.array(data, dtype=object)
    numbers = [float(item) if item in ("inf", "-inf") else item for item in items.flat]
    if not all(isinstance(item, (int, float)) and item == item for item in numbers):
        raise ValueError("a bound is not a number")
    with np.errstate(all="ignore"):
        bound = np.array(numbers, dtype=object).astype(dtype)
    if kind_of(dtype) != "f" and bound.tolist() != numbers:
        raise ValueError(f"a bound does not fit in {dtype}")
    return bound.reshape(items.shape)


def _read_leaf(data: Mapping[str, Any]) -> Array:
    kind = data["type"]
    name = None if data.get("name") is None else _text(data["name"])
    if kind == "TextArray":
        lengths = _read_shape([data["min_length"]]) + _read_shape([data["max_length"]])
        return TextArray(lengths[0], lengths[1], _text(data["charset"]), name)
    if kind == "StringArray":
        return StringArray(_read_shape(data["shape"]), _STRINGS[data["string_type"]], name)
    if kind not in ("Array", "BoundedArray", "DiscreteArray", "OneHotArray"):
        raise ValueError(f"unknown type {kind!r:.40}")
    if not _text(data["dtype"]).isalnum() or kind_of(as_dtype(data["dtype"])) not in "biuf":
        raise ValueError(f"dtype {data['dtype']!r:.40} is not a real type")
    dtype = as_dtype(data["dtype"])
    if kind == "DiscreteArray":
        return DiscreteArray(_integer(data["num_values"]), dtype, name)
    if kind == "OneHotArray":
        return OneHotArray(_read_shape([data["num_values"]])[0], dtype, name)
    shape = _read_shape(data["shape"])
    if kind == "Array":
        return Array(shape, dtype, name)
    low, high = _read_bound(data["minimum"], dtype), _read_bound(data["maximum"], dtype)
    if "space" in data:
        return SpaceArray(shape, dtype, low, high, name, _text(data["space"]))
    return BoundedArray(shape, dtype, low, high, name)


def _with_axes(leaf: Array, data: Any) -> Array:
    axes = ImageAxes(tuple(tuple((_text(r), _integer(n)) for r, n in group) for group in data))
    roles, parts = axes.roles, set(zip(axes.roles, axes.sizes, strict=True))
    if (
        axes.shape != leaf.shape
        or len(roles) > 32
        or not all(role in ROLES and size for role, size in parts)
        or (roles.count("height"), roles.count("width")) != (1, 1)
        or roles.count("colour") + roles.count("trail") > 1
        or any(size != 3 if r == "colour" else r == "trail" and size < 3 for r, size in parts)
    ):
        raise ValueError(f"its axes do not describe an image of shape {leaf.shape}")
    return with_axes(leaf, axes)


def _made_instance(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _made_namedtuple(name, fields)(*values)


@functools.lru_cache(maxsize=1024)
def _made_namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    # `namedtuple` accepts identifiers only, so a file's text cannot become code.
    base = collections.namedtuple(name, fields)  # type: ignore[misc]

    def reduce(self: Any) -> Any:
        return _made_instance, (name, fields, tuple(self))

    # Not by a subclass, which dm-tree would no longer match with the original class.
    setattr(base, "__reduce__", reduce)  # noqa: B010
    return base


def _read(data: Any, path: Path, classes: list[Any]) -> Any:
    try:
        if len(path) > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        kind = data["type"]
        if kind in _SEQUENCES:
            parts = [_read(item, (*path, i), classes) for i, item in enumerate(data["items"])]
            return _SEQUENCES[kind](parts)
        if kind not in _MAPPINGS and kind != "namedtuple":
            leaf = _read_leaf(data)
            return _with_axes(leaf, data["axes"]) if "axes" in data else leaf
        items = {key: _read(item, (*path, key), classes) for key, item in data["items"]}
        if len(items) != len(data["items"]) or not all(isinstance(k, (str, int)) for k in items):
            raise ValueError("keys must be distinct strings or integers")
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](items)
        signature = (_text(data["name"]), tuple(items))
        known = [cls for cls in classes if (cls.__name__, cls._fields) == signature]
        return (known[0] if known else _made_namedtuple(*signature))(*items.values())
    except SpecError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError, SyntaxError) as error:
        cause = f"no entry {error}" if isinstance(error, KeyError) else str(error)
        raise SpecError(
            f"not a valid spec ({cause})", "Write it with specs.to_json.", path
        ) from None


def from_json(text: str | bytes, *, namedtuples: Iterable[type] = ()) -> SpecTree:
    """The spec tree in `text`, which `to_json` wrote.

    Nothing that the text names is imported. A namedtuple comes back as the class in `namedtuples`
    with its name and fields, or else as a new class that has them.

    It refuses more than 64 levels of nesting, and a leaf of more than 2**28 elements.
    """
    import json

    try:
        document = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
        version, data = document["version"], document["spec"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise SpecError(f"not spec JSON ({error!r:.120})", "Write it with specs.to_json.") from None
    if type(version) not in (int, float) or version < _VERSION:
        raise SpecError(
            f"expected the number {_VERSION} as its version, got {version!r:.20}",
            "Write it with specs.to_json.",
        )
    if version != _VERSION:
        raise SpecError(
            f"expected spec format {_VERSION}, got {version!r:.20}", "Upgrade envkit to read it."
        )
    return _read(data, (), [*namedtuples, *_known_namedtuples])
