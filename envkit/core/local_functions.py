"""How a snapshot holds a lambda or a closure, which does not pickle and may be one stack's own."""

from __future__ import annotations

import contextlib
import types
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from envkit.specs.structure import Constant


def is_local(value: Any) -> bool:
    return type(value) is types.FunctionType and "<" in value.__qualname__


def held_by(function: Any) -> dict[Any, Any]:
    """Its defaults, and the variables that it closes over."""
    found: dict[Any, Any] = dict(enumerate(function.__defaults__ or ()))
    found.update(function.__kwdefaults__ or {})
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable is not set yet.
            found[name] = cell.cell_contents
    return found


def _is_view(value: Any) -> bool:
    """Of memory that is not NumPy's, such as a simulator's."""
    while isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    return isinstance(value, np.ndarray) and value.base is not None


def _mark(function: Any) -> tuple[Any, ...]:
    """Its name, and the numbers and arrays that it closes over, but for seeds."""
    values = [
        (name, zlib.crc32(np.asarray(item).tobytes()))
        for name, item in held_by(function).items()
        if isinstance(item, (int, float, np.generic, np.ndarray))
        and not (str(name).endswith("seed") or _is_view(item) or np.asarray(item).dtype.hasobject)
    ]
    return function.__qualname__, values


class LocalFunction(Constant):
    """Where the function cannot follow, a stack keeps its own, if that is one like it.

    Args:
        function: The value of an attribute.
        owner: Whose attribute it is.
        objects: The stack's own. A function that closes over one is of no use to another stack.
    """

    def __init__(self, function: Any, owner: Any, objects: Iterable[Any]) -> None:
        self._function, self._owner, self._mark = function, owner, _mark(function)
        self._held, own = held_by(function), set(map(id, objects))
        self._is_bound = any(id(item) in own or _is_view(item) for item in self._held.values())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_function": None, "_owner": None, "_held": {}}

    def has_changed(self) -> bool:
        """Whether a variable that the function closes over has been given another value since."""
        now = {} if self._function is None else held_by(self._function)
        return any(now.get(name) is not value for name, value in self._held.items())

    def for_attribute(self, owner: Any, name: str) -> Any:
        """What `owner` should have under `name` after a restore."""
        function, own = self._function, vars(owner).get(name)
        if function is not None and (owner is self._owner or not self._is_bound):
            return function
        if is_local(own) and _mark(own) == self._mark:
            return own
        raise ValueError(
            f"Cannot restore {type(owner).__name__}.{name}: it was a function that cannot leave "
            "its stack, and here it is another, or closes over other values. Make it a method, "
            "and keep those values in attributes."
        )
