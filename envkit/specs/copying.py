"""Deep copies of users' functions, which `copy.deepcopy` would share along with their state."""

from __future__ import annotations

import copy
import functools
import inspect
import types
from typing import Any

from envkit.errors import cannot_copy


def independent(value: Any, memo: dict[int, Any]) -> Any:
    """A deep copy that also has its own of whatever a function closes over.

    What has no state to copy, such as a module, a lock or an open file, is shared. So are globals.
    """
    if type(value).__name__ == "generator":
        raise cannot_copy(f"The generator {value.__qualname__}", "keep its state in a class.")
    if inspect.isfunction(value):
        return _function(value, memo)
    if type(value) is functools.partial:
        keywords = {name: independent(item, memo) for name, item in value.keywords.items()}
        arguments = (independent(item, memo) for item in value.args)
        return functools.partial(independent(value.func, memo), *arguments, **keywords)
    tried = dict(memo)  # A failed copy leaves half-built objects in it.
    try:
        twin = copy.deepcopy(value, tried)
    except (TypeError, copy.Error):
        is_plain = type(value).__reduce_ex__ is object.__reduce_ex__ and getattr(
            value, "__dict__", None
        )
        return attributes_copied(value, memo) if is_plain and callable(value) else value
    memo.update(tried)
    return twin


def attributes_copied(item: Any, memo: dict[int, Any]) -> Any:
    """An object of the same class, with an `independent` copy of each attribute."""
    memo[id(item)] = twin = copy.copy(item)
    vars(twin).update({name: independent(value, memo) for name, value in vars(item).items()})
    return twin


def _function(function: Any, memo: dict[int, Any]) -> Any:
    if "<" not in function.__qualname__:  # A module's own, which pickles by name.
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
