"""Which seeds a stack has been given, and giving one to the layers that were added to it."""

from __future__ import annotations

import contextlib
from typing import Any

from envkit.core.bridge import Bridge
from envkit.core.episode import EpisodeWrapper
from envkit.core.record import Origin, arguments_of, record_of, settings_of
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper
from envkit.errors import UnsupportedError


def seed_layers(environment: Any, above: Any, seed: int) -> None:
    """Restarts the generator of every wrapper outside `above`."""
    for layer in walk(environment):
        if layer is above:
            return
        if isinstance(layer, EpisodeWrapper):
            if not isinstance(layer, Bridge):
                layer._on_reseed(seed)
        elif getattr(type(layer), "reseed", None) not in (None, EnvironmentWrapper.reseed):
            # Its own `reseed` is the only way in. The source has had this seed already.
            with contextlib.suppress(UnsupportedError):
                layer.reseed(seed)


def is_unseeded(environment: Any) -> bool:
    """Whether the stack has layers that take a seed, and none of them has been given one."""
    seeds: list[Any] = []
    for layer in walk(environment):
        if isinstance(layer, EnvironmentWrapper):
            record, settings = record_of(layer), settings_of(layer)
            if record.reseeded is not None:
                return False
            seeds += [settings["seed"]] if "seed" in settings else []
            seeds += [record.origin.seed] if record.origin else []
    return bool(seeds) and all(seed is None for seed in seeds)


def origin_of(environment: Any) -> Origin | None:
    """The task that the stack was loaded as, if it was."""
    return next(filter(None, (record_of(layer).origin for layer in walk(environment))), None)


def first_seed(environment: Any) -> int | None:
    """The seed that the source was loaded or bridged with, if that is known."""
    for layer in walk(environment):
        if (origin := record_of(layer).origin) is not None:
            return origin.seed
        if isinstance(layer, Bridge) and (seed := arguments_of(layer).get("seed")) is not None:
            return seed
    return None
