"""Questions about a whole stack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import dm_env

from envkit._arguments import suggestion
from envkit.core.bridge import Bridge
from envkit.core.old_render import RendersByMode, gives_frames, has_rgb_mode
from envkit.core.record import record_of
from envkit.core.walking import reachable, walk
from envkit.core.wrapper import EnvironmentWrapper
from envkit.errors import SpecError
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.structure import copy_spec

_T = TypeVar("_T")


def layers(environment: dm_env.Environment) -> list[Any]:
    """The layers of `environment`, from the outermost to the bridge or source at the bottom."""
    found = []
    for layer in walk(environment):
        found.append(layer)
        if isinstance(layer, Bridge) or not isinstance(layer, EnvironmentWrapper):
            break
    return found


def find_layer(environment: dm_env.Environment, kind: Callable[..., _T]) -> _T | None:
    """The outermost layer of the class `kind` among those whose attributes `environment` shows."""
    return next((layer for layer in reachable(environment) if isinstance(layer, kind)), None)  # type: ignore[arg-type]


def layer_name(layer: Any) -> str:
    """The layer's class; for a bridge, with that of its source."""
    if not isinstance(layer, Bridge):
        return type(layer).__name__
    return f"{type(layer).__name__}({layer._source_name()})"


def source_name(bridge: Bridge) -> str:
    return bridge._source_name()


def undeclared_specs(environment: dm_env.Environment) -> EnvironmentSpec | None:
    """The specs that the timesteps fit, over an OpenSpielWrapper, whose own describe one player."""
    found = (record_of(layer).value_specs for layer in reachable(environment))
    return copy_spec(next(filter(None, found), None))


def value_specs(environment: dm_env.Environment) -> EnvironmentSpec:
    """The specs that the timesteps fit."""
    return undeclared_specs(environment) or copy_spec(make_environment_spec(environment))


def can_render(environment: dm_env.Environment) -> bool:
    """Whether `environment.render()` is there to give an RGB frame. Nothing is rendered."""
    for layer in layers(environment):
        render = getattr(type(layer), "render", None)
        if render is RendersByMode.render:
            return gives_frames(layer.environment)
        if render is Bridge.render:
            return has_rgb_mode(layer.environment)
        if render is not None:
            return True
    return False


def info_entry(environment: Any, key: str) -> Any:
    """The entry `key` of the last step's info."""
    info = environment.get_info()
    if key not in info:
        fix = suggestion(key, info) if info else "The environment gives no info."
        raise SpecError(f"the step's info has no key {key!r}", fix)
    return info[key]
