"""Spaces to specs, with the conversions of their values. Imports neither gym nor Gymnasium."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._extras import loaded_class
from envkit._types import SpecTree
from envkit.errors import SpecError
from envkit.specs.bounds import default_value, discrete_if_possible
from envkit.specs.images import AXES_OF_SPACE, ImageAxes, with_axes
from envkit.specs.kinds import OneHotArray, OneOf, SpaceArray, TextArray
from envkit.specs.structure import Constant, Path, Structure

_Convert = Callable[[Any, Any], Any]
# What `register_space` was given, for each class.
SPACES: dict[type, tuple[Callable[[Any], Any], _Convert | None, _Convert | None]] = {}


def register_space(
    space_type: type,
    to_spec: Callable[[Any], Any],
    *,
    encode: _Convert | None = None,
    decode: _Convert | None = None,
) -> None:
    """Teaches `from_space` and `GymWrapper` a class of spaces, and its subclasses.

    Args:
        space_type: The class. One of Gymnasium's own may be given a new conversion.
        to_spec: Takes a space and returns its spec tree.
        encode: Takes a space and one of its values, and returns the value for the spec.
        decode: The reverse of `encode`, for actions. Both default to no change.
    """
    if not isinstance(space_type, type):
        raise TypeError(f"register_space: space_type must be a class, got {space_type!r}.")
    SPACES[space_type] = (to_spec, encode, decode)


class Codec(Constant):
    """A space's spec, and the conversions between the space's values and the spec's."""

    # False where `encode` changes nothing, so that steps can skip it.
    encodes = False

    def __init__(self, spec: SpecTree) -> None:
        self.spec = spec

    def encode(self, value: Any) -> Any:
        """From the space's form to the spec's structure. Dtypes are left to a `Reader`."""
        return value

    def decode(self, value: Any) -> Any:
        """From a value that fits the spec to the form that the space holds."""
        return np.asarray(value)


class _Discrete(Codec):
    # Toy-text environments use the action as a dict key.
    decode = staticmethod(int)  # type: ignore[assignment]


class _Text(Codec):
    def decode(self, value: Any) -> Any:
        return np.asarray(value, object).item()


class _Nested(Codec):
    def __init__(self, parts: dict[Any, Codec], container: type) -> None:
        self._parts, self._container = parts, container
        self.encodes = any(part.encodes for part in parts.values())
        super().__init__(self._pack({key: part.spec for key, part in parts.items()}))

    def _pack(self, items: dict[Any, Any]) -> Any:
        return items if self._container is dict else tuple(items.values())

    def encode(self, value: Any) -> Any:
        try:
            items = dict(value if self._container is dict else enumerate(value))
        except (TypeError, ValueError):
            return value  # The reader says what is wrong with it.
        parts = self._parts
        return self._pack({k: parts[k].encode(v) if k in parts else v for k, v in items.items()})

    def decode(self, value: Any) -> Any:
        return self._pack({key: part.decode(value[key]) for key, part in self._parts.items()})


class _OneOf(Codec):
    encodes = True

    def __init__(self, options: list[Codec], name: str | None) -> None:
        self._options = options
        choice = DiscreteArray(len(options), np.int64, name)
        super().__init__(OneOf(choice, tuple(option.spec for option in options)))
        self._placeholders = default_value(self.spec.options)

    def encode(self, value: Any) -> Any:
        choice, chosen = value
        options = list(self._placeholders)
        options[choice] = self._options[choice].encode(chosen)
        return OneOf(choice, tuple(options))

    def decode(self, value: Any) -> Any:
        choice = int(value[0])
        return choice, self._options[choice].decode(value[1][choice])


class _Custom(Codec):
    def __init__(self, space: Any, space_type: type, path: Path) -> None:
        to_spec, self._encode, self._decode = SPACES[space_type]
        self._space = space
        self.encodes = self._encode is not None
        super().__init__(to_spec(space))
        Structure(self.spec, path)  # Refuses what is not a spec.

    def encode(self, value: Any) -> Any:
        return value if self._encode is None else self._encode(self._space, value)

    def decode(self, value: Any) -> Any:
        if self._decode is not None:
            return self._decode(self._space, value)
        is_text = isinstance(self.spec, Array) and self.spec.dtype == object and not self.spec.shape
        return np.asarray(value, object).item() if is_text else value


def _box(space: Any, name: str | None, path: Path) -> Codec:
    if isinstance(space, loaded_class("envkit.specs.conversions.extra_spaces", "OneHot")):
        return Codec(OneHotArray(space.shape[0], space.dtype, name))
    arguments = (space.shape, space.dtype, space.low, space.high, name)
    # `to_space` takes a plain integer scalar for a Discrete.
    ambiguous = not space.shape and space.dtype.kind in "iu"
    leaf = SpaceArray(*arguments, "Box") if ambiguous else BoundedArray(*arguments)
    axes = ImageAxes(getattr(space, AXES_OF_SPACE, ()))
    return Codec(with_axes(leaf, axes) if axes.groups and axes.shape == leaf.shape else leaf)


def _discrete(space: Any, name: str | None, path: Path) -> Codec:
    start, count = int(getattr(space, "start", 0)), int(space.n)
    leaf = BoundedArray((), space.dtype, start, start + count - 1, name)
    return _Discrete(discrete_if_possible(leaf))


def _multi_discrete(space: Any, name: str | None, path: Path) -> Codec:
    start = getattr(space, "start", np.zeros_like(space.nvec))
    last = start + (space.nvec - 1)
    return Codec(SpaceArray(space.shape, space.dtype, start, last, name, "MultiDiscrete"))


def _multi_binary(space: Any, name: str | None, path: Path) -> Codec:
    return Codec(SpaceArray(space.shape, space.dtype, 0, 1, name, "MultiBinary"))


def _text(space: Any, name: str | None, path: Path) -> Codec:
    charset = "".join(sorted(space.character_set))
    return _Text(TextArray(space.min_length, space.max_length, charset, name))


def _tuple(space: Any, name: str | None, path: Path) -> Codec:
    return _Nested({i: codec(s, name, (*path, i)) for i, s in enumerate(space.spaces)}, tuple)


def _dict(space: Any, name: str | None, path: Path) -> Codec:
    return _Nested({k: codec(s, str(k), (*path, k)) for k, s in space.spaces.items()}, dict)


def _one_of(space: Any, name: str | None, path: Path) -> Codec:
    return _OneOf([codec(s, name, (*path, i)) for i, s in enumerate(space.spaces)], name)


_BUILT_IN = {
    "Box": _box,
    "Discrete": _discrete,
    "MultiDiscrete": _multi_discrete,
    "MultiBinary": _multi_binary,
    "Text": _text,
    "Tuple": _tuple,
    "Dict": _dict,
    "OneOf": _one_of,
}


def codec(space: Any, name: str | None = None, path: Path = ()) -> Codec:
    """The codec of the nearest class of `space` that has one."""
    reason = "has no conversion"
    for cls in type(space).__mro__:
        if cls in SPACES:
            return _Custom(space, cls, path)
        if cls.__module__.partition(".")[0] in ("gym", "gymnasium"):
            if cls.__name__ in _BUILT_IN:
                return _BUILT_IN[cls.__name__](space, name, path)
            if cls.__name__ in ("Sequence", "Graph"):
                reason = "has values of varying size, and a spec has one fixed shape"
    raise SpecError(
        f"the space {type(space).__name__} {reason}",
        "Give it a fixed form with envkit.specs.register_space.",
        path,
    )


def from_space(space: Any, name: str | None = None) -> SpecTree:
    """The spec tree of a Gymnasium or gym `space`. docs/specs.md has a row for each kind.

    A leaf in a `Dict` is named after its key, and any other gets `name`. A `Text` gives a spec that
    samples within the space's lengths and characters. The `Box` that `to_space` gives for a
    `OneHotArray` comes back as one.

    >>> import gymnasium
    >>> spec = from_space(gymnasium.spaces.Discrete(3, start=-1))
    >>> int(spec.minimum), int(spec.maximum)
    (-1, 1)
    """
    return codec(space, name).spec
