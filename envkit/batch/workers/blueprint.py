"""How to build any member of a batch, in any process."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dm_env

from envkit._seeds import member_seed
from envkit.bridges.adopting import closed_on_failure, from_factory
from envkit.core.seeding import seed_layers
from envkit.names.resolver import Name


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """The arguments of `make` that decide what a member is."""

    source: Name | Callable[..., Any]
    arguments: Mapping[str, Any]
    agent_ready: bool
    wrappers: Sequence[Callable[[Any], Any]]
    # False where the user gave no seed, so that a factory's own seeding is left alone.
    reseeds: bool

    def build(self, index: int, seed: int) -> Any:
        """Member `index` of the batch with this seed."""
        seed = member_seed(seed, index)
        stack = [self._source(index, seed)]
        with closed_on_failure(stack[0]):
            for wrapper in self.wrappers:
                stack.append(member := wrapper(stack[-1]))
                if not isinstance(member, dm_env.Environment):
                    raise TypeError(f"{wrapper!r} must return a dm_env, got {member!r:.60}.")
            # From each wrapper in turn, since one may hide what it wraps.
            for outer, inner in itertools.pairwise(reversed(stack)) if self.reseeds else ():
                seed_layers(outer, inner, seed)
        return stack[-1]

    def _source(self, index: int, seed: int) -> Any:
        if isinstance(self.source, Name):
            build = self.source.build_agent_ready if self.agent_ready else self.source.build
            return build(seed, self.arguments)
        return from_factory(
            self.source,
            "batch.make",
            seed if self.reseeds else None,
            self.arguments,
            offers={"seed": seed, "index": index},
        )
