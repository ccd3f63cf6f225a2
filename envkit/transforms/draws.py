"""A generator for each row, so that a row draws the same numbers in a batch as alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._seeds import member_seed
from envkit._types import LeafValue
from envkit.specs.structure import Shape

# PCG64's state and increment, and the half of a draw that it may be holding.
_BYTES = 37


def generator(seed: int | None, stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))


class Draws:
    """The generators of one random layer. Indexing gives some rows' own, not copies.

    Attributes:
        active: The rows that draw. The others get no noise, and no event.
    """

    def __init__(self, generators: Any) -> None:
        self._generators = generators
        self.active: Any = True

    @classmethod
    def seeded(cls, lead: Shape, seed: int | None, stream: int) -> Draws:
        """One environment draws from `seed`, and row i of a batch from `member_seed(seed, i)`."""
        generators = np.empty(lead, object)
        for row in range(generators.size):
            own = member_seed(seed, row) if lead and seed is not None else seed
            generators.flat[row] = generator(own, stream)
        return cls(generators)

    @property
    def shape(self) -> Shape:
        return self._generators.shape

    def __getitem__(self, rows: Any) -> Draws:
        return Draws(self._generators[rows])

    def __setitem__(self, rows: Any, other: Draws) -> None:
        self._generators[rows] = other._generators

    def normal(self, shape: Shape) -> LeafValue:
        return self._drawn(np.random.Generator.standard_normal, shape, self.active, 0.0)

    def uniform(self, shape: Shape, wanted: Any = True) -> LeafValue:
        """From [0, 1), in the rows that are `wanted`. The others get 1."""
        return self._drawn(np.random.Generator.random, shape, self.active & wanted, 1.0)

    def _drawn(self, draw: Any, shape: Shape, mask: Any, otherwise: float) -> LeafValue:
        generators = self._generators
        if not generators.ndim:
            return draw(generators[()], shape) if mask else np.full(shape, otherwise)
        values = np.full(generators.shape + shape, otherwise)
        mask = np.broadcast_to(mask, generators.shape)
        if mask.any():
            values[mask] = [draw(own, shape) for own in generators[mask]]
        return values

    def position(self) -> list[Any]:
        return [own.bit_generator.state for own in self._generators.flat]

    def seek(self, position: list[Any]) -> None:
        for own, saved in zip(self._generators.flat, position, strict=True):
            own.bit_generator.state = saved

    def to_array(self) -> LeafValue:
        """The generators' states as bytes, which a tree of any library's arrays can hold."""
        data = b""
        for own in self._generators.flat:
            saved = own.bit_generator.state
            words = (saved["state"]["state"], saved["state"]["inc"], saved["uinteger"])
            data += b"".join(w.to_bytes(n, "big") for w, n in zip(words, (16, 16, 4), strict=True))
            data += bytes([saved["has_uint32"]])
        return np.frombuffer(data, np.uint8).reshape(*self._generators.shape, _BYTES).copy()

    @classmethod
    def from_array(cls, array: LeafValue) -> Draws:
        generators = np.empty(array.shape[:-1], object)
        for row, data in enumerate(map(bytes, array.reshape(-1, _BYTES))):
            state, inc, half = (
                int.from_bytes(data[a:b], "big") for a, b in ((0, 16), (16, 32), (32, 36))
            )
            bits = np.random.PCG64(0)
            bits.state = {
                "bit_generator": "PCG64",
                "state": {"state": state, "inc": inc},
                "has_uint32": data[36],
                "uinteger": half,
            }
            generators.flat[row] = np.random.Generator(bits)
        return cls(generators)
