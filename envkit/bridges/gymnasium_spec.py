"""The `spec` of a Gymnasium view: its time limit, and a way to make another like it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import re
import secrets
from collections.abc import Callable
from typing import Any

from gymnasium.envs.registration import EnvSpec

from envkit.bridges.gym import GymWrapper
from envkit.core.attributes import changes_field
from envkit.core.pace import Pace
from envkit.core.seeding import origin_of
from envkit.core.stack import layers
from envkit.core.wrapper import copy_obstacle, reseeder
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError


class _Spec(EnvSpec):
    def to_json(self) -> str:
        """Minari stores this, and Gymnasium refuses to write an entry point that is no text."""
        return EnvSpec.to_json(dataclasses.replace(self, entry_point=None))


class _Another:
    """The entry point. Gymnasium's checker needs one wherever there is a spec."""

    def __init__(self, view: Callable[..., Any], environment: Any) -> None:
        self._view, self._stack = view, environment

    def __deepcopy__(self, memo: Any) -> _Another:
        return self

    def __reduce__(self) -> Any:
        return type(None), ()  # A spec that is sent or stored does not take the stack along.

    def __call__(self, **arguments: Any) -> Any:
        """A view of a copy, with a seed of its own, and without the layers that write files."""
        memo: dict[int, Any] = {}
        for layer in reversed(layers(self._stack)):
            if isinstance(layer, WritingWrapper):
                memo[id(layer)] = memo[id(layer.environment)]
            elif _source_spec(layer) is not None:
                # Its copy need not be exact, since it starts with a reset.
                memo[id(layer)] = fresh = object.__new__(type(layer))
                fresh.__setstate__(copy.deepcopy(layer.__getstate__(), memo))
            else:
                memo[id(layer)] = copy.deepcopy(layer, memo)
        with contextlib.suppress(UnsupportedError):
            reseeder(memo[id(self._stack)])(secrets.randbits(32))
        return self._view(memo[id(self._stack)], **arguments)


def _source_spec(layer: Any) -> EnvSpec | None:
    spec = getattr(layer.environment, "spec", None) if isinstance(layer, GymWrapper) else None
    return spec if isinstance(spec, EnvSpec) else None


def limit_spec(name: str, pace: Pace) -> EnvSpec:
    return _Spec(
        "envkit/" + re.sub(r"[^\w:.-]", "-", name), None, None, False, pace.max_episode_steps()
    )


def spec_of(environment: Any, pace: Pace, view: Callable[..., Any]) -> EnvSpec | None:
    """None if there is nothing to tell, or no way to make another environment."""
    stack = layers(environment)
    source = _source_spec(stack[-1])
    copied = [x for x in stack if not isinstance(x, WritingWrapper) and _source_spec(x) is None]
    if (source is None and pace.max_episode_steps() is None) or any(map(copy_obstacle, copied)):
        return None
    origin = origin_of(environment)
    spec = limit_spec(origin.name if origin else type(stack[-1]).__name__, pace)
    if source is not None:
        spec = dataclasses.replace(spec, id=source.id, nondeterministic=source.nondeterministic)
        if not any(changes_field(layer, "reward") for layer in stack):
            spec.reward_threshold = source.reward_threshold
    spec.entry_point = _Another(view, environment)
    return spec
