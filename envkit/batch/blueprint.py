"""How to build any member of a batch, in any process."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dm_env
import numpy as np

from envkit._arguments import whole_number
from envkit.recipes.by_name import build
from envkit.suites.registry import _bridged
from envkit.wrappers.base import EpisodeWrapper, layers

# Odd, so that no two indices share a seed.
_STRIDE = 0x9E3779B1


def member_seed(seed: int, index: int) -> int:
    """The seed of member `index` in a batch with this `seed`, whatever its size or back end.

    >>> member_seed(0, 0) != member_seed(0, 1) != member_seed(1, 0)
    True
    """
    seed = whole_number("member_seed", "seed", seed, 0, 2**32 - 1)
    index = whole_number("member_seed", "index", index, 0, 2**32 - 1)
    return (int(np.random.SeedSequence(seed).generate_state(1)[0]) + index * _STRIDE) % 2**32


def _parameters(factory: Callable[..., Any]) -> Mapping[str, Any]:
    try:
        return inspect.signature(factory).parameters
    except (TypeError, ValueError):
        return {}


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """The arguments of `make` that decide what a member is."""

    source: str | Callable[..., Any]
    arguments: Mapping[str, Any]
    agent_ready: bool
    wrappers: Sequence[Callable[[Any], Any]]
    # False where the user gave no seed, so that a factory's own seeding is left alone.
    reseeds: bool

    def build(self, index: int, seed: int) -> Any:
        """Member `index` of the batch with this seed."""
        seed = member_seed(seed, index)
        with contextlib.ExitStack() as on_failure:
            if not callable(self.source):
                inner = build(
                    self.source, seed=seed, agent_ready=self.agent_ready, **self.arguments
                )
                on_failure.callback(inner.close)
            else:
                inner = self._from_factory(self.source, index, seed, on_failure)
            member = inner
            for wrapper in self.wrappers:
                member = wrapper(member)
                if not isinstance(member, dm_env.Environment):
                    raise TypeError(f"{wrapper!r} must return a dm_env, got {member!r:.60}.")
            for layer in layers(member):
                if layer is inner:
                    break
                if self.reseeds and isinstance(layer, EpisodeWrapper) and not layer._is_bridge:
                    layer._on_reseed(seed)
            on_failure.pop_all()
        return member

    def _from_factory(
        self, factory: Callable[..., Any], index: int, seed: int, on_failure: contextlib.ExitStack
    ) -> Any:
        parameters = _parameters(factory)
        own = {k: v for k, v in (("seed", seed), ("index", index)) if k in parameters}
        source = factory(**self.arguments, **own)
        if not isinstance(source, dm_env.Environment) and not hasattr(source, "action_space"):
            raise TypeError(
                f"The factory must return a dm_env or a Gymnasium environment, got {source!r:.60}."
            )
        on_failure.callback(getattr(source, "close", lambda: None))
        member = _bridged(source, own.get("seed"))
        if self.reseeds and "seed" not in own:
            member.reseed(seed)
        return member
