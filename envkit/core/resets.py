"""Answers a call of `reset` that was written for Gymnasium."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from envkit._types import TimeStep


def hiding_keywords(reset: Callable[..., TimeStep]) -> Callable[[Any], TimeStep]:
    """Takes out of its signature the `**keywords` that a `reset` has only to refuse them.

    A function around `reset` would do the same, but would add a frame for each layer of a stack.
    """
    signature = inspect.signature(reset)
    shown = list(signature.parameters.values())[:-1]
    reset.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
    return reset


def keywords_error(owner: object, keywords: Mapping[str, Any]) -> TypeError:
    fixes = {
        "seed": " Call reseed(seed), and then reset().",
        "options": " Give a Gymnasium source's options to set_options(options).",
    }
    return TypeError(
        f"{type(owner).__name__}: reset takes no {' or '.join(keywords)}."
        + "".join(fixes.get(name, "") for name in keywords)
    )
