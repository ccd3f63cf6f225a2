"""Checks a whole config, and then builds its stack."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import dm_env
import numpy as np

from envkit._arguments import optional_seed, suggestion
from envkit.config.document import Document
from envkit.config.files import read_file
from envkit.config.names import find_wrapper
from envkit.config.values import decode
from envkit.specs.structure import Path
from envkit.suites.gym_families import FAMILIES
from envkit.suites.registry import load


class _Layer(NamedTuple):
    path: Path
    factory: Callable[..., Any]
    kwargs: dict[str, Any]


def from_config(
    config: str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any],
    environment: dm_env.Environment | None = None,
    *,
    seed: int | None = None,
    **arguments: Any,
) -> dm_env.Environment:
    """Builds the stack that a YAML file, a JSON file or a mapping describes.

    >>> from_config({"environment": "gym:CartPole-v1", "wrappers": ["frame_stacking"]}
    ... ).observation_spec().shape
    (4, 4)

    Args:
        config: Has `environment`, a name for `load`; its `kwargs`; a `seed`; and `wrappers`,
            innermost first, each a name or `{name, kwargs}`. Or it is only the list of wrappers.
        environment: What to wrap, for a config that names none.
        seed: Replaces every seed in the config.
        **arguments: Go to the suite, in place of the config's own.

    Raises:
        ValueError: The config is wrong. The message gives the line, where there is a file.
    """
    document = read_file(config) if isinstance(config, (str, os.PathLike)) else Document(config)
    top, root = document.data, ("wrappers",)
    if isinstance(top, (list, tuple)):
        top, root = {"wrappers": top}, ()  # type: ignore[assignment]
    _check_keys(document, (), top, ("environment", "kwargs", "seed", "wrappers"))
    override = optional_seed("from_config", seed)
    with _located(document, ("seed",)):
        seed = optional_seed("from_config", top.get("seed")) if override is None else override
    entries = [] if top.get("wrappers") is None else top["wrappers"]
    if not isinstance(entries, (list, tuple)):
        raise document.error(root, "'wrappers' must be a list. Begin each entry with '- '.")
    stack = [
        _layer(document, (*root, index), entry, seed, override is not None)
        for index, entry in enumerate(entries)
    ]
    with contextlib.ExitStack() as on_failure:
        if environment is None:
            environment = _load(document, top, seed, arguments)
            on_failure.callback(environment.close)
        elif top.get("environment") is not None or top.get("kwargs") or arguments:
            message = "An environment was passed, so the config may hold only wrappers and a seed."
            raise document.error(("environment",), message)
        for path, factory, kwargs in stack:
            with _located(document, path, kwargs):
                environment = factory(environment, **kwargs)
        on_failure.pop_all()
    return environment


@contextlib.contextmanager
def _located(document: Document, path: Path, kwargs: Collection[str] = ()) -> Iterator[None]:
    """Adds the place to a mistake: that of the argument that it names, or else `path`."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        text = str(error)
        for key in kwargs:
            if f"argument {key!r}" in text or f": {key} must" in text:
                path = (*(() if path == ("environment",) else path), "kwargs", key)
                break
        if re.search(r"number.*, got '[-+.\de]+'\.$", text):
            text += " Write the number without quotes."
        raise document.error(path, text) from error


def _check_keys(document: Document, path: Path, data: Any, known: Collection[str]) -> None:
    if not isinstance(data, Mapping):
        found = "nothing" if data is None else f"{data!r:.60}"
        raise document.error(path, f"Expected the keys {', '.join(known)}, got {found}.")
    for key in data:
        if key not in known:
            fix = suggestion(key, known)
            if "name" in known and not fix.startswith("Did"):
                fix = "Write 'name: WRAPPER', and put its arguments under 'kwargs'."
            raise document.error((*path, key), f"There is no key {key!r}. {fix}")


def _kwargs(document: Document, path: Path, holder: Mapping[str, Any]) -> dict[str, Any]:
    path, data = (*path, "kwargs"), holder.get("kwargs")
    if data is None or (isinstance(data, (list, str)) and not data):
        return {}
    if not isinstance(data, Mapping) or not all(isinstance(key, str) for key in data):
        raise document.error(path, f"'kwargs' must map names to values, got {data!r:.60}.")
    kwargs = {}
    for key, value in data.items():
        with _located(document, (*path, key)):
            kwargs[key] = decode(value)
    return kwargs


def _layer(document: Document, path: Path, entry: Any, seed: int | None, forced: bool) -> _Layer:
    entry = {"name": entry} if isinstance(entry, str) else entry
    _check_keys(document, path, entry, ("name", "kwargs"))
    name = entry.get("name")
    if not isinstance(name, str):
        raise document.error(path, f"A wrapper needs a 'name', got {name!r:.60}.")
    with _located(document, (*path, "name")):
        factory = find_wrapper(name)
    kwargs = _kwargs(document, path, entry)
    signature = inspect.signature(factory.__init__ if isinstance(factory, type) else factory)  # type: ignore[misc]
    everything = list(signature.parameters.values())
    parameters = {
        item.name: item
        for item in everything[1 + isinstance(factory, type) :]
        if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)
    }
    takes_any = any(item.kind is item.VAR_KEYWORD for item in everything)
    for key, value in kwargs.items():
        place = (*path, "kwargs", key)
        if key not in parameters and not takes_any:
            fix = suggestion(key, parameters)
            raise document.error(place, f"{name} takes no argument {key!r}. {fix}")
        # The text "false" would count as true, and a value left empty as false.
        is_switch = key in parameters and isinstance(parameters[key].default, bool)
        if is_switch and not isinstance(value, (int, np.bool_)):
            raise document.error(place, f"{key} must be true or false, got {value!r:.60}.")
    if "seed" in parameters and seed is not None and (forced or "seed" not in kwargs):
        kwargs["seed"] = seed
    for key, item in parameters.items():
        if item.default is item.empty and key not in kwargs:
            raise document.error(path, f"{name} needs {key!r} under 'kwargs'.")
    return _Layer(path, factory, kwargs)


def _load(
    document: Document, top: Mapping[str, Any], seed: int | None, arguments: dict[str, Any]
) -> dm_env.Environment:
    name, path = top.get("environment"), ("environment",)
    if not isinstance(name, str):
        raise document.error(
            path,
            f"Expected a line such as 'environment: gym:CartPole-v1', got {name!r:.60}. "
            "Add one, or pass from_config an environment to wrap.",
        )
    # Gymnasium imports the module of an id of the form `module:id`.
    module = name.removeprefix("gym:").rpartition(":")[0] if name.startswith("gym:") else ""
    if module and module not in FAMILIES and module not in sys.modules:
        raise document.error(path, f"A config imports nothing. Import {module!r} in code first.")
    kwargs = {**_kwargs(document, (), top), **arguments}
    if "seed" in kwargs:
        raise document.error(("kwargs", "seed"), "Put 'seed' beside 'environment'.")
    with _located(document, path, kwargs):
        return load(name, seed=seed, **kwargs)
