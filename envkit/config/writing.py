"""Describes a stack as the config that rebuilds it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import dm_env

from envkit.config.values import encode
from envkit.config.wrapper_names import name_of
from envkit.core.episode import EpisodeWrapper
from envkit.core.layer import as_built
from envkit.core.record import parameters_of, present_arguments, record_of
from envkit.core.stack import layers
from envkit.errors import UnsupportedError


def to_config(environment: dm_env.Environment) -> dict[str, Any]:
    """The mapping from which `from_config` builds `environment` as it was first built.

    It is plain data, fit for `json.dump` and `yaml.safe_dump`. It holds no state of the run.

    Seeds are included, but a normaliser's statistics and a later `reseed` are not. Arrays, specs,
    tuples and mappings whose keys are not text are written as `$array`, `$spec`, `$tuple` and
    `$pairs`.

    >>> import envkit
    >>> to_config(envkit.wrappers.StepLimitWrapper(envkit.load("gym:CartPole-v1"), 9))["wrappers"]
    [{'name': 'StepLimitWrapper', 'kwargs': {'step_limit': 9}}]

    Raises:
        UnsupportedError: The bottom layer did not come from `load`, a wrapper is not registered,
            or an argument is not data. The message names the layer.
    """
    stack = layers(environment)
    origins = [record_of(layer).origin for layer in stack]
    depth = next((i for i, origin in enumerate(origins) if origin is not None), None)
    if depth is None:
        raise _refusal(stack[-1], "it did not come from envkit.load", "Use register_suite.")
    name, seed, arguments = origins[depth]  # type: ignore[misc]
    config: dict[str, Any] = {"environment": name}
    if arguments:
        config["kwargs"] = _encoded(stack[depth], arguments, keep_tuples=True)
    if seed is not None:
        config["seed"] = seed
    config["wrappers"] = [_entry(layer, seed) for layer in reversed(stack[:depth])]
    return config


def _refusal(layer: Any, cause: str, fix: str) -> UnsupportedError:
    return UnsupportedError(f"{type(layer).__name__} cannot be written to a config: {cause}. {fix}")


def _encoded(layer: Any, arguments: Mapping[str, Any], keep_tuples: bool) -> dict[str, Any]:
    data = {}
    for key, value in arguments.items():
        try:
            data[key] = encode(value, keep_tuples)
        except UnsupportedError as found:
            fix = "Give plain data, or register a subclass that supplies it."
            raise _refusal(layer, f"its argument {key!r} holds {found}", fix) from None
    return data


def _entry(layer: Any, seed: int | None) -> dict[str, Any]:
    kind, arguments = as_built(layer, present_arguments(layer))
    name = name_of(kind)
    if name is None:
        raise _refusal(layer, "it is not registered", "Use envkit.config.register_wrapper.")
    if parameters_of(layer) and not isinstance(layer, EpisodeWrapper):
        raise _refusal(layer, "its arguments were not kept", "Base it on EpisodeWrapper.")
    if any(key.isdecimal() for key in arguments):
        raise _refusal(layer, "some of its arguments have no name", "Pass them by keyword.")
    for parameter in parameters_of(layer):
        # A config's seed reaches every wrapper that does not give its own.
        if parameter.name == "seed":
            own = arguments.pop("seed", parameter.default)
            if own != seed or (seed is None and parameter.default is not None):
                arguments["seed"] = own
    # envkit's own wrappers take a list wherever they take a tuple.
    kwargs = _encoded(layer, arguments, not kind.__module__.startswith("envkit."))
    return {"name": name, "kwargs": kwargs} if kwargs else {"name": name}
