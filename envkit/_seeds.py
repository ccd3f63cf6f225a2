"""Gives each member of a batch a seed of its own."""

from __future__ import annotations

import secrets

import numpy as np

from envkit._arguments import whole_number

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


def member_seeds(seed: int, size: int) -> list[int]:
    """`member_seed` for each member, without a hash for each."""
    first = member_seed(seed, 0)
    return [(first + index * _STRIDE) % 2**32 for index in range(size)]


def seed_or_random(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else seed
