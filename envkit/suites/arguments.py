"""Reads users' suite arguments: refuses unknown ones, and converts text that stands for numbers."""

from __future__ import annotations

import decimal
import difflib
import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from envkit._arguments import suggestion, switch


def parameter_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def refuse_unknown(name: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raises `TypeError`, with a suggestion, for the first of `given` that is not in `known`."""
    known = list(known)
    for key in given:
        if key not in known:
            raise TypeError(f"{name} takes no argument {key!r}. {suggestion(key, known)}")


def refuse_misspelt(name: str, given: Iterable[str], own: Iterable[str]) -> None:
    """For a function that passes other arguments on: refuses those that nearly match its own."""
    own = list(own)
    for key in given:
        if difflib.get_close_matches(key, own, cutoff=0.85):
            refuse_unknown(name, [key], own)


# A value of each type that an annotation may name, widest first.
_EXAMPLES = {"float": 0.0, "int": 0, "bool": False}
_UNIONS = {"None", "NoneType", "Optional", "Union", "typing", "class"}
_TAKES_TEXT = {"str", "Any", "object", "Literal", "Path", "PathLike", "FilePath"}


def examples_of(*functions: Callable[..., Any]) -> dict[str, Any]:
    """For each parameter, a value of the kind that it takes, or None. The first function wins."""
    examples: dict[str, Any] = {}
    for function in functions:
        for step in function.__mro__ if isinstance(function, type) else [function]:
            try:
                signature = inspect.signature(step.__init__ if isinstance(step, type) else step)  # type: ignore[misc]
            except (TypeError, ValueError):  # Some compiled functions have no signature.
                break
            for name, parameter in signature.parameters.items():
                examples.setdefault(name, _example(parameter))
            # Only a class that takes any argument passes some on to its bases.
            if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
                break
    return examples


def _example(parameter: inspect.Parameter) -> Any:
    default = None if parameter.default is parameter.empty else parameter.default
    # Read as text, since it may name what only a type checker imports.
    words = set(re.findall(r"\w+", str(parameter.annotation))) - _UNIONS
    if isinstance(default, (str, Mapping)):
        return default
    if words & _TAKES_TEXT:
        return None
    if words and words <= _EXAMPLES.keys():
        return next(example for word, example in _EXAMPLES.items() if word in words)
    return default


def read_text(owner: str, value: Any, example: Any, path: str = "") -> Any:
    """`value`, with its text converted or refused wherever `example` has a number or a switch."""
    if isinstance(value, str):
        return _converted(owner, value, example, path)
    if isinstance(value, Mapping) and isinstance(example, Mapping):
        read = {
            key: read_text(owner, item, example.get(key), f"{path}.{key}" if path else key)
            for key, item in value.items()
        }
        return value if all(read[key] is item for key, item in value.items()) else read
    if type(value) in (list, tuple) and _are_numbers(example):
        return type(value)(read_text(owner, item, example[0], path) for item in value)
    return value


def _is_number(example: Any) -> bool:
    # The exact type, since an enum's members may be asked for by name.
    return type(example) in (bool, int, float) or isinstance(example, (np.number, np.bool_))


def _are_numbers(example: Any) -> bool:
    return isinstance(example, (list, tuple)) and bool(example) and all(map(_is_number, example))


def _number(text: str, whole: bool) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if whole and number.is_integer():
        return int(decimal.Decimal(text))  # Exact, where a float would round a long one.
    return None if math.isnan(number) else number


def _converted(owner: str, text: str, example: Any, path: str) -> Any:
    value: float | None
    if isinstance(example, (bool, np.bool_)):
        return switch(owner, path, text)
    if _is_number(example):
        expected, value = "a number, such as 2 or 3.7", _number(text, isinstance(example, int))
    elif _are_numbers(example):
        expected, value = f"a list, such as {list(example)}", None
    else:
        return text
    if value is None:
        raise ValueError(
            f"{owner}: {path} must be {expected}, got the text {text!r:.60}. "
            "A parameter of your own takes text if its annotation includes `str`."
        )
    return value
