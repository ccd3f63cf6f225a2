"""Checks users' suite arguments against the function that will take them."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from envkit._arguments import suggestion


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
