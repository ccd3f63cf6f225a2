"""Finds the function that `MODULE:FACTORY` names on the command line."""

from __future__ import annotations

import importlib
import importlib.util
import os
import pathlib
import sys
from collections.abc import Callable
from typing import Any

from envkit._arguments import suggestion
from envkit.recipes.by_name import RECIPES
from envkit.suites import list_suites


def _module(name: str) -> Any:
    path = pathlib.Path(name)
    if path.suffix == ".py":
        if not path.is_file():
            raise ValueError(f"There is no file {name}.")
        folder, name = str(path.parent.resolve()), path.stem
    else:
        folder = os.getcwd()
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    if folder not in sys.path:
        sys.path.insert(0, folder)
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        return None
    return importlib.import_module(name)


def find(name: str) -> Callable[..., Any] | None:
    """The factory, or None if `name` does not begin with a module. Suites come first."""
    head, _, attribute = name.rpartition(":")
    if not attribute.isidentifier() or head.partition(":")[0] in list_suites():
        return None
    module = _module(head)
    # A folder that happens to have a recipe's name is no module.
    if getattr(module, "__file__", None) is None:
        if head.isidentifier() and head not in RECIPES:
            fix = suggestion(head, [*list_suites(), *RECIPES])
            raise ValueError(f"There is no suite, recipe or importable module {head!r}. {fix}")
        return None
    factory = getattr(module, attribute, None)
    if not callable(factory):
        # A module that happens to have a recipe's name hides none of its tasks.
        if head in RECIPES:
            return None
        known = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise ValueError(f"{head} has no factory {attribute!r}. {suggestion(attribute, known)}")
    return factory
