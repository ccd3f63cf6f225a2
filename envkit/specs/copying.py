"""Deep copies of users' functions, which `copy.deepcopy` would share along with their state."""

from __future__ import annotations

import copy
import functools
import inspect
import random
import sys
import types
from typing import Any

import dm_env
import numpy as np

from envkit.errors import UnsupportedError, cannot_copy


class _Trial(dict[int, Any]):
    """The memo of a copy that shares environments, which are large and may not copy."""


def trial_copy(value: Any) -> Any:
    """A copy to try something on, which leaves the state of `value` as it is."""
    return independent(value, _Trial())


def independent(value: Any, memo: dict[int, Any]) -> Any:
    """A deep copy that also has its own of whatever a function closes over.

    What has no state to copy, such as a module, a lock or an open file, is shared. So are globals.
    """
    kind = type(value)
    if id(value) in memo or kind is object:  # A bare object is a marker, known by its identity.
        return memo.get(id(value), value)
    if type(memo) is _Trial and hasattr(kind, "reset") and hasattr(kind, "action_spec"):
        return value
    if kind.__name__ == "generator":
        raise cannot_copy(f"The generator {value.__qualname__}", "keep its state in a class.")
    if inspect.isfunction(value):
        return _function(value, memo)
    if inspect.ismethod(value) or inspect.isbuiltin(value):
        return _method(value, memo)
    if kind is functools.partial:
        function, arguments, keywords = independent((value.func, value.args, value.keywords), memo)
        return functools.partial(function, *arguments, **keywords)
    if kind in (tuple, list, dict):
        return _container(value, memo)
    known = len(memo)
    try:
        return copy.deepcopy(value, memo)
    except Exception as error:  # Each library refuses in its own way.
        if isinstance(error, UnsupportedError) and not isinstance(value, dm_env.Environment):
            raise
        while len(memo) > known:  # A failed copy leaves half-built objects there.
            memo.popitem()
        return attributes_copied(value, memo) if _is_plain(value) else value


def _is_plain(value: Any) -> bool:
    """Whether it is its attributes and no more, unlike a queue or the owner of a file."""
    kind = type(value)
    return (
        bool(getattr(value, "__dict__", None))
        and kind.__module__.partition(".")[0] not in sys.stdlib_module_names
        and not any(
            name in vars(base)
            for base in kind.__mro__[:-1]
            for name in ("__reduce__", "__reduce_ex__", "__getstate__", "__deepcopy__", "__del__")
        )
    )


def _container(value: Any, memo: dict[int, Any]) -> Any:
    if type(value) is tuple:
        return tuple(independent(item, memo) for item in value)
    memo[id(value)] = twin = value.copy()
    for key, item in value.items() if type(value) is dict else enumerate(value):
        twin[key] = independent(item, memo)
    return twin


def _method(method: Any, memo: dict[int, Any]) -> Any:
    holder = method.__self__
    # The functions of these two modules are methods of a global generator.
    is_global = any(
        getattr(m, getattr(method, "__name__", ""), None) is method for m in (random, np.random)
    )
    if is_global or inspect.ismodule(holder) or (twin := independent(holder, memo)) is holder:
        return method
    if inspect.ismethod(method):
        return types.MethodType(method.__func__, twin)
    return getattr(twin, method.__name__)


def attributes_copied(item: Any, memo: dict[int, Any]) -> Any:
    """An object of the same class, with an `independent` copy of each attribute."""
    memo[id(item)] = twin = copy.copy(item)
    vars(twin).update({name: independent(value, memo) for name, value in vars(item).items()})
    return twin


def _function(function: Any, memo: dict[int, Any]) -> Any:
    found = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is function:  # A module's own, which pickles by name.
        return function
    if id(function) not in memo:
        old = function.__closure__ or ()
        new = [cell for cell in old if id(cell) not in memo]
        cells = tuple(memo.setdefault(id(cell), types.CellType()) for cell in old)
        twin = types.FunctionType(
            function.__code__, function.__globals__, function.__name__, None, cells
        )
        memo[id(function)], twin.__qualname__ = twin, function.__qualname__
        for cell in new:
            try:
                contents = cell.cell_contents
            except ValueError:  # The variable is not set yet.
                continue
            memo[id(cell)].cell_contents = independent(contents, memo)
        twin.__defaults__ = tuple(independent(item, memo) for item in function.__defaults__ or ())
        twin.__kwdefaults__ = {
            k: independent(v, memo) for k, v in (function.__kwdefaults__ or {}).items()
        }
        vars(twin).update({k: independent(v, memo) for k, v in vars(function).items()})
    return memo[id(function)]


class OwnFunction:
    """Holds a user's function, so that a deep copy of its holder has an `independent` one."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __deepcopy__(self, memo: dict[int, Any]) -> OwnFunction:
        return OwnFunction(independent(self.function, memo))
