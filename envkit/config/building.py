"""Checks a whole config, and then builds its stack."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from envkit._arguments import optional_seed, suggestion, switch
from envkit._types import FilePath
from envkit.bridges.adopting import closed_on_failure
from envkit.config.document import Document
from envkit.config.files import read_file
from envkit.config.values import decode
from envkit.config.wrapper_names import find_wrapper
from envkit.core.layer import as_wrapper
from envkit.specs.structure import Path

_ENVIRONMENT = ("environment",)


class _Layer(NamedTuple):
    path: Path
    factory: Callable[..., Any]
    entry: Mapping[str, Any]
    takes_seed: bool
    switches: Collection[str]


class Config:
    """A config whose keys, wrappers and wrappers' arguments have been checked.

    Attributes:
        document: Its data and lines.
    """

    def __init__(self, source: FilePath | Mapping[str, Any] | Sequence[Any]) -> None:
        is_file = isinstance(source, (str, os.PathLike))
        self.document = document = read_file(source) if is_file else Document(source)  # type: ignore[arg-type]
        top, root = document.data, ("wrappers",)
        if isinstance(top, (list, tuple)):
            top, root = {"wrappers": top}, ()  # type: ignore[assignment]
        _check_keys(document, (), top, ("environment", "kwargs", "seed", "wrappers"))
        entries = [] if top.get("wrappers") is None else top["wrappers"]
        if not isinstance(entries, (list, tuple)):
            raise document.error(root, "'wrappers' must be a list. Begin each entry with '- '.")
        self._top = top
        self._layers = [_layer(document, (*root, i), entry) for i, entry in enumerate(entries)]

    def environment_name(self) -> str:
        name = self._top.get("environment")
        if not isinstance(name, str):
            raise self.document.error(
                _ENVIRONMENT,
                f"Expected a line such as 'environment: gym:CartPole-v1', got {name!r:.60}. "
                "Add one, or pass from_config an environment to wrap.",
            )
        return name

    def at_environment(
        self, kwargs: Collection[str] = ()
    ) -> contextlib.AbstractContextManager[None]:
        """Adds the line of `environment`, or of the argument named, to a mistake in the block."""
        return _located(self.document, _ENVIRONMENT, kwargs)

    def build(
        self,
        load: Callable[[int | None, dict[str, Any]], Any],
        seed: int | None,
        arguments: Mapping[str, Any],
    ) -> Any:
        """The whole stack, on what `load(seed, arguments)` gives for the environment's name."""
        kwargs = {**_kwargs(self.document, (), self._top), **arguments}
        if "seed" in kwargs:
            raise self.document.error(("kwargs", "seed"), "Put 'seed' beside 'environment'.")
        own = self.seed(seed)
        with self.at_environment(kwargs):
            environment = load(own, kwargs)
        with closed_on_failure(environment):
            return self._wrapped(environment, seed)

    def wrap(self, environment: Any, seed: int | None, arguments: Mapping[str, Any]) -> Any:
        """The wrappers alone, on an environment of the caller's."""
        if self._top.get("environment") is not None or self._top.get("kwargs") or arguments:
            message = "An environment was passed, so the config may hold only wrappers and a seed."
            raise self.document.error(_ENVIRONMENT, message)
        return self._wrapped(environment, seed)

    def seed(self, override: int | None) -> int | None:
        """`override`, or else the config's own."""
        if override is not None:
            return optional_seed("from_config", override)
        with _located(self.document, ("seed",)):
            return optional_seed("from_config", self._top.get("seed"))

    def _wrapped(self, environment: Any, override: int | None) -> Any:
        seed = self.seed(override)
        for layer in self._layers:
            kwargs = _arguments(self.document, layer)
            is_due = override is not None or "seed" not in kwargs
            if layer.takes_seed and seed is not None and is_due:
                kwargs["seed"] = seed
            with _located(self.document, layer.path, kwargs):
                environment = layer.factory(environment, **kwargs)
        return environment


@contextlib.contextmanager
def _located(document: Document, path: Path, kwargs: Collection[str] = ()) -> Iterator[None]:
    """Adds the place to a mistake: that of the argument that it names, or else `path`."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        text = str(error)
        for key in kwargs:
            named = re.search(rf": {re.escape(key)}((?:\.\w+)*) must", text)
            if named or f"argument {key!r}" in text:
                inner = named[1].split(".")[1:] if named else []
                path = (*(() if path == _ENVIRONMENT else path), "kwargs", key, *inner)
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


def _layer(document: Document, path: Path, entry: Any) -> _Layer:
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
    for key in kwargs:
        if key not in parameters and not takes_any:
            fix = suggestion(key, parameters)
            raise document.error((*path, "kwargs", key), f"{name} takes no argument {key!r}. {fix}")
    for key, item in parameters.items():
        # The seed may yet come from the config, or from the caller.
        if item.default is item.empty and key not in kwargs and key != "seed":
            raise document.error(path, f"{name} needs {key!r} under 'kwargs'.")
    switches = [key for key, item in parameters.items() if isinstance(item.default, bool)]
    layer = _Layer(path, as_wrapper(factory), entry, "seed" in parameters, switches)
    _arguments(document, layer)  # Refuses now, before anything is built.
    return layer


def _arguments(document: Document, layer: _Layer) -> dict[str, Any]:
    """New each time, so that no two stacks share one."""
    kwargs = _kwargs(document, layer.path, layer.entry)
    for key in kwargs.keys() & layer.switches:
        with _located(document, (*layer.path, "kwargs", key)):
            kwargs[key] = switch(layer.entry["name"], key, kwargs[key])
    return kwargs
