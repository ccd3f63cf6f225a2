"""Checks of users' arguments, so that the same mistake gets the same message everywhere."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from envkit.errors import name_of_owner

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SWITCH_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def _refuse(owner: object, name: str, expected: str, value: object) -> ValueError:
    return ValueError(f"{name_of_owner(owner)}: {name} must be {expected}, got {value!r}.")


def _span(minimum: float, maximum: float) -> str:
    if maximum == math.inf:
        return "" if minimum == -math.inf else f" of at least {minimum}"
    return f" from {minimum} to {maximum}"


def whole_number(
    owner: object, name: str, value: Any, minimum: int = 1, maximum: float = math.inf
) -> int:
    """Returns `value` as an int. A whole float, such as `1e6`, is one; a bool is not."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or value % 1 != 0
        or not minimum <= int(value) <= maximum  # type: ignore[call-overload]
    ):
        raise _refuse(owner, name, f"a whole number{_span(minimum, maximum)}", value)
    return int(value)  # type: ignore[call-overload]


def real_number(
    owner: object,
    name: str,
    value: Any,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    *,
    finite: bool = True,
) -> float:
    """Returns `value` as a float within the bounds. NaN is always refused."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not minimum <= float(value) <= maximum
        or (finite and math.isinf(value))
    ):
        kind = "a finite number" if finite else "a number"
        raise _refuse(owner, name, kind + _span(minimum, maximum), value)
    return float(value)


def switch(owner: object, name: str, value: Any) -> bool:
    """Returns `value` as a bool. Text means what it says: Python would take "false" for true."""
    if isinstance(value, (str, int, np.integer, np.bool_)):
        meaning = _SWITCH_WORDS.get(str(value).strip().lower())
        if meaning is not None:
            return meaning
    raise _refuse(owner, name, "True or False", value)


def reads_switches(function: _Function) -> _Function:
    """Has each argument that is annotated `bool` or `bool | None` go through `switch`."""
    parameters = inspect.signature(function).parameters
    switches = {name for name, p in parameters.items() if p.annotation in ("bool", "bool | None")}
    positional = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        def read(name: str, value: Any) -> Any:
            if name not in switches or value is parameters[name].default:
                return value
            return switch(args[0] if "self" in parameters else function.__name__, name, value)

        given = (*map(read, positional, args), *args[len(positional) :])
        return function(*given, **{name: read(name, value) for name, value in kwargs.items()})

    return cast(_Function, call)


def optional_seed(owner: object, value: Any) -> int | None:
    """Returns a seed that every suite accepts, or None."""
    return None if value is None else whole_number(owner, "seed", value, 0, 2**32 - 1)


def one_of(owner: object, name: str, value: Any, choices: Collection[Any]) -> Any:
    """Returns `value` if it is among `choices`."""
    if value not in list(choices):
        raise _refuse(owner, name, "one of " + ", ".join(map(repr, choices)), value)
    return value


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known names nearest to `name`, or else lists some."""
    import difflib  # Only a mistake pays for it.

    names = {str(item).lower(): str(item) for item in known}
    wanted = str(name).lower()
    close = difflib.get_close_matches(wanted, names, n=3)
    close = close or [key for key in names if wanted and wanted in key][:3]
    if close:
        return "Did you mean " + " or ".join(repr(names[key]) for key in close) + "?"
    if not names:
        return "There is nothing to choose from."
    shown = ", ".join(map(repr, list(names.values())[:12]))
    return f"Choose from {shown}{', ...' if len(names) > 12 else '.'}"


def leading_shape(owner: object, value: Any) -> tuple[int, ...]:
    """Reads `batch_shape`: sizes, or one size for one axis."""
    sizes = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(whole_number(owner, "batch_shape", size, 0) for size in sizes)


def signature_of(function: Any) -> Mapping[str, inspect.Parameter]:
    """A function's parameters by name."""
    with contextlib.suppress(TypeError, ValueError):  # Some compiled functions have no signature.
        return inspect.signature(function).parameters
    return {}
