"""What is known of a layer apart from its state: how it was built, and how it was seeded."""

from __future__ import annotations

import contextlib
import enum
import inspect
import os
from collections.abc import Callable, KeysView, Mapping, ValuesView
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array

from envkit.specs.environment import EnvironmentSpec

# The attribute that holds a layer's `Record`.
RECORD = "_layer_record"

_PLAIN = (type(None), bool, int, float, str, bytes, range, np.generic, np.dtype, Array, os.PathLike)
KEPT_DEPTH = 64
# More than a config can hold. A copy of a data set would only take memory.
_MOST_VALUES = 100_000


class Opaque(NamedTuple):
    """Stands for an argument that is not data, so that it is neither kept alive nor pickled.

    Attributes:
        kind: The name of its type.
        name: Its own name, if it is a function, a class or a member of an enum.
        value: The number or text that it equals, if it is a member of an enum such as an IntEnum.
    """

    kind: str
    name: str | None = None
    value: float | str | None = None


def kept(value: Any, depth: int = KEPT_DEPTH, memo: dict[int, Any] | None = None) -> Any:
    """A copy of an argument as it is now, with an `Opaque` for each part that is not data.

    So is an array or a container that is huge, holds itself, or is `depth` levels down.
    """
    if (isinstance(value, _PLAIN) and not isinstance(value, enum.Enum)) or is_number_type(value):
        return value
    memo = {} if memo is None else memo
    if id(value) not in memo:
        # With the value, so that no other can take its id.
        memo[id(value)] = value, _opaque(value)
        if depth:
            memo[id(value)] = value, _copied(value, lambda item: kept(item, depth - 1, memo))
    return memo[id(value)][1]


def _copied(value: Any, keep: Callable[[Any], Any]) -> Any:
    if isinstance(value, np.ndarray):
        fits = not value.dtype.hasobject and value.size <= _MOST_VALUES
        return np.array(value) if fits else _opaque(value)
    if isinstance(value, Mapping):
        # A lazy one, such as a Hydra config, may refuse entries that the layer never asks for.
        with contextlib.suppress(Exception):
            if len(value) <= _MOST_VALUES:
                return {key: keep(item) for key, item in value.items()}
    elif type(value) in (list, tuple, set) and len(value) <= _MOST_VALUES:
        return type(value)(map(keep, value))
    elif isinstance(value, (KeysView, ValuesView)) and len(value) <= _MOST_VALUES:
        return [*map(keep, value)]
    return _opaque(value)


def _opaque(value: Any) -> Opaque:
    if isinstance(value, enum.Enum):
        equal = value.value if isinstance(value, (int, float, str)) else None
        return Opaque(type(value).__name__, value.name, equal)
    is_named = isinstance(value, (type, np.ufunc)) or inspect.isroutine(value)
    return Opaque(type(value).__name__, getattr(value, "__name__", None) if is_named else None)


def is_number_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, (np.number, np.bool_, int, float))


class Origin(NamedTuple):
    """The task that a layer was loaded as."""

    name: str
    seed: int | None
    arguments: dict[str, Any]


class Record:
    """Every wrapper has one, whatever its `__init__` does.

    Attributes:
        positional: Its arguments, `kept`, without the environment.
        named: The same for its keyword arguments.
        changed: The arguments that have been set since, through Acme's attributes.
        origin: Set on the layer that a suite's task was loaded as.
        value_specs: The specs that its timesteps fit, where it declares others, as Acme's
            OpenSpielWrapper does.
        streams: How many generators it has made.
        reseeded: The seed of its last `reseed`.
        used: Whether an episode has begun since it was built or reseeded.
        is_building: Whether its `__init__` is under way.
        episodes: How many times `EpisodeWrapper.reset` has begun an episode.
        build: What its snapshots say of it, once one has been taken.
    """

    origin: Origin | None = None
    value_specs: EnvironmentSpec | None = None
    streams: int = 0
    reseeded: int | None = None
    used: bool = False
    is_building: bool = False
    episodes: int = 0
    build: Any = None

    def __init__(self, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.positional, self.named = positional, named
        self.changed: dict[str, Any] = {}


def record_of(layer: Any) -> Record:
    """The layer's own record; an empty one if it is no envkit wrapper."""
    return getattr(layer, "__dict__", {}).get(RECORD) or Record((), {})


def parameters_of(layer: Any) -> list[inspect.Parameter]:
    """The parameters of the layer's `__init__`, without `self` and the environment."""
    _, *parameters = inspect.signature(type(layer).__init__).parameters.values()
    return parameters[1:]


def arguments_of(layer: Any) -> dict[str, Any]:
    """What the layer was given, by name. One that `*args` took is named by its position."""
    record = record_of(layer)
    _, *parameters = inspect.signature(type(layer).__init__).parameters.values()
    names = [item.name for item in parameters if item.kind is item.POSITIONAL_OR_KEYWORD]
    places = [*names[1:], *map(str, range(len(record.positional)))]
    named = {key: value for key, value in record.named.items() if key not in names[:1]}
    return {**dict(zip(places, record.positional, strict=False)), **named}


def present_arguments(layer: Any) -> dict[str, Any]:
    """Those that would build the layer as it now is."""
    return arguments_of(layer) | record_of(layer).changed


def settings_of(layer: Any) -> dict[str, Any]:
    """`arguments_of`, with the defaults of those that were left out."""
    defaults = {p.name: p.default for p in parameters_of(layer) if p.default is not p.empty}
    given = arguments_of(layer)
    if "0" in given:
        for place, name in enumerate(_passed_on(type(layer))):
            if str(place) in given and name not in given:
                given[name] = given.pop(str(place))
    return {**kept(defaults), **given}


def _passed_on(kind: type) -> list[str]:
    """The parameters of its bases that a class's `*args` would fill."""
    levels = []
    for base in kind.__mro__:
        if "__init__" in vars(base):
            items = inspect.signature(vars(base)["__init__"]).parameters.values()
            levels.append([p.name for p in items if p.kind is p.POSITIONAL_OR_KEYWORD][2:])
            if not any(p.kind is p.VAR_POSITIONAL for p in items):
                break
    own, *inherited = levels
    return [*dict.fromkeys(name for names in inherited for name in names if name not in own)]
