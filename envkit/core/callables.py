"""How a snapshot holds the state of a callable object that a layer was given as its function."""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import os
import random
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit.core.snapshots import copy_state, own_state, replace_state, saving_functions
from envkit.errors import UnsupportedError
from envkit.specs.copying import OwnFunction
from envkit.specs.namespaces import is_foreign
from envkit.specs.structure import Constant
from envkit.transforms.base import Transform

_VALUES = (type(None), int, float, str, bytes, range, slice, enum.Enum, os.PathLike, Constant)
_ARRAYS = (np.ndarray, np.generic, np.dtype, Array)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, np.ufunc, Transform)


def save_callables(functions: Iterable[OwnFunction], layer: Any) -> list[dict[str, Any]]:
    """The attributes of each function that is an object.

    They must be data. A model or an agent that it holds has other owners, so a restore could
    neither rewind that nor put a copy in its place.
    """
    saved = []
    for item in _objects(functions):
        if getattr(item, "__slots__", None):
            raise _refusal(layer, item, "has __slots__. Give it plain attributes")
        state = own_state(item)
        for name in (name for name, value in state.items() if not _is_data(value)):
            cause = f"holds {name!r}, which is not data. Set `_unsaved = {{{name!r}}}` on its class"
            raise _refusal(layer, item, cause)
        saved.append(saving_functions(copy_state(state, layer), item))
    return saved


def load_callables(functions: Iterable[OwnFunction], saved: list[Any], layer: Any) -> None:
    """The reverse of `save_callables`."""
    for item, state in zip(_objects(functions), saved, strict=True):
        replace_state(item, state, layer)


def _objects(functions: Iterable[OwnFunction]) -> Iterator[Any]:
    """A method's owner is not among them, any more than what a function closes over."""
    for function in functions:
        item = function.function
        item = item.func if isinstance(item, functools.partial) else item
        has_attributes = hasattr(item, "__dict__") or hasattr(item, "__slots__")
        if has_attributes and not (_is_code(item) or inspect.isroutine(item)):
            yield item


def _is_code(value: Any) -> bool:
    """A wrapped function, such as a jitted one, has attributes and no state."""
    return isinstance(value, _CODE) or hasattr(value, "__wrapped__")


def _is_data(value: Any) -> bool:
    if isinstance(value, (dict, list, tuple, set, frozenset, collections.deque)):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    if is_foreign(value):
        return not getattr(value, "requires_grad", False)
    return isinstance(value, (*_VALUES, *_ARRAYS, *_GENERATORS)) or _is_code(value)


def _refusal(layer: Any, item: Any, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"{type(layer).__name__} cannot snapshot: its function, a {type(item).__name__}, {cause}. "
        "Or, to leave out all its state, call it from a lambda."
    )
