"""Keeps seeds for the resets of a Gymnasium vector environment, in the form that it takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._arguments import whole_number
from envkit._seeds import member_seeds
from envkit._types import Indices, Mask


class Seeds:
    """One seed, for the next reset of all members."""

    def __init__(self, seed: int | None) -> None:
        self._seed = seed

    def take(self, mask: Mask) -> Any:
        """What the reset of these members is given. Each seed is used once."""
        if not mask.all():
            return None
        seed, self._seed = self._seed, None
        return seed


class MemberSeeds(Seeds):
    """A list with an entry for every member. Each seed is kept until its member's next reset."""

    def __init__(self, seed: int | None) -> None:
        super().__init__(seed)
        self._own: dict[int, int] = {}

    def give(self, members: Indices, seed: int) -> list[None]:
        seed = whole_number("reseed", "seed", seed, 0, 2**32 - 1)
        self._own.update(dict.fromkeys(members.tolist(), seed))
        return [None] * len(members)

    def take(self, mask: Mask) -> Any:
        if self._seed is not None:
            derived = dict(enumerate(self._derived(self._seed, len(mask))))
            self._seed, self._own = None, derived | self._own
        return [self._own.pop(i, None) if chosen else None for i, chosen in enumerate(mask)]

    def _derived(self, seed: int, size: int) -> list[int]:
        return member_seeds(seed, size)


class AleSeeds(MemberSeeds):
    """An array with an entry for each member that is reset: a seed below 2**31, or -1 for none."""

    def take(self, mask: Mask) -> Any:
        seeds = [-1 if seed is None else seed % 2**31 for seed in super().take(mask)]
        return np.array(seeds)[mask] if max(seeds) >= 0 else None

    def _derived(self, seed: int, size: int) -> list[int]:
        return list(range(seed, seed + size))  # As ALE itself does.
