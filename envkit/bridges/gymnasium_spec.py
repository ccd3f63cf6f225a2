"""The `spec` of a Gymnasium view: its time limit, and a way to make another like it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import os
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec

from envkit.bridges.gym import GymWrapper
from envkit.core.pace import Pace, pace_of
from envkit.core.seeding import origin_of
from envkit.core.stack import layers
from envkit.core.trainer_queries import changes_to
from envkit.core.walking import walk
from envkit.core.wrapper import reseeder
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError
from envkit.specs.environment import FIELDS


class _Spec(EnvSpec):
    def __setattr__(self, name: str, value: Any) -> None:
        """Gymnasium's `TimeLimit` writes its limit here, but cannot lengthen the stack's."""
        if name == "max_episode_steps":
            value = min(filter(None, (value, vars(self).get(name))), default=None)
        super().__setattr__(name, value)

    def make(self, **arguments: Any) -> Any:
        asked, limit = arguments.get("max_episode_steps"), self.max_episode_steps
        if asked is not None and limit is not None and not 0 < asked <= limit:
            raise UnsupportedError(
                f"spec.make: the stack ends its episodes after {limit} steps, so max_episode_steps "
                f"cannot be {asked}. Build the stack with a longer limit."
            )
        return super().make(**arguments)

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
            elif _is_registered(layer):
                made = gymnasium.make(layer.environment.spec)
                memo.update(zip(map(id, walk(layer.environment)), walk(made), strict=False))
                # Not the bridge's own copy, which is exact or refused.
                memo[id(layer)] = fresh = object.__new__(type(layer))
                vars(fresh).update(copy.deepcopy(vars(layer), memo))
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


def with_limit(spec: EnvSpec, environment: Any) -> EnvSpec:
    """A spec that Gymnasium gives a view as it makes one, with the limit that the stack keeps."""
    limited = _Spec(**{f.name: getattr(spec, f.name) for f in dataclasses.fields(spec) if f.init})
    limited.max_episode_steps = pace_of(environment).max_episode_steps()
    return limited


def _is_registered(layer: Any) -> bool:
    """Whether it is a bridge whose source Gymnasium can make again, wrappers and all."""
    spec = _source_spec(layer)
    if spec is None or spec.entry_point is None:
        return False
    return all(wrapper.kwargs is not None for wrapper in spec.additional_wrappers)


def _can_make_another(stack: Sequence[Any]) -> bool:
    """Pickles each layer to nowhere. A trial copy might start a second simulator."""
    remade = list(walk(stack[-1])) if _is_registered(stack[-1]) else []
    for layer in stack:
        if isinstance(layer, WritingWrapper) or _is_registered(layer):
            continue
        others = {id(item) for item in (*stack, *remade) if item is not layer}
        with open(os.devnull, "wb") as nowhere:
            try:
                _Trial(nowhere, others).dump(layer)
            except Exception:  # A source may refuse in any way.
                return False
    return True


class _Trial(cloudpickle.Pickler):
    def __init__(self, file: Any, skipped: set[int]) -> None:
        super().__init__(file)
        self._skipped = skipped

    def persistent_id(self, item: Any) -> int | None:
        return 0 if id(item) in self._skipped else None


def spec_of(environment: Any, view: Callable[..., Any]) -> EnvSpec | None:
    """None if there is nothing to tell, or no way to make another environment."""
    stack, pace = layers(environment), pace_of(environment)
    source = _source_spec(stack[-1])
    if (source is None and pace.max_episode_steps() is None) or not _can_make_another(stack):
        return None
    origin = origin_of(environment)
    name = source.id if source else origin.name if origin else type(stack[-1]).__name__
    spec = limit_spec(name, pace)
    if source is not None:
        changed = {field for field in FIELDS if any(changes_to(x, field) != [] for x in stack)}
        # Under the task's own id, a dataset would claim to be of the bare task.
        spec = dataclasses.replace(
            spec,
            id=spec.id if changed else source.id,
            reward_threshold=None if "reward" in changed else source.reward_threshold,
            nondeterministic=source.nondeterministic,
        )
    spec.entry_point = _Another(view, environment)
    return spec
