"""The random numbers of a layer. They are a pure function of a row's seed and its position."""

from __future__ import annotations

import secrets
import threading
from typing import Any, NamedTuple

import numpy as np

from envkit._extras import require
from envkit._seeds import member_seeds
from envkit._types import LeafValue
from envkit.errors import UntraceableError
from envkit.specs.namespaces import NUMPY, namespace, to_numpy
from envkit.specs.structure import Shape
from envkit.transforms.stateful import Draws

# A block is drawn in one call. It has at most these numbers and steps, or else one step's.
_BLOCK_NUMBERS, _BLOCK_STEPS = 1024, 256
# The most numbers that are kept for all rows.
_MOST_KEPT = 2**24


class Stream(NamedTuple):
    """Where each row stands.

    Attributes:
        seed: Its own, as the bits of an int32, which every library has.
        position: The steps for which it has drawn.
    """

    seed: Any
    position: Any


def new_stream(batch_shape: Shape, seed: int | None) -> Stream:
    """One environment draws from `seed`, and row i of a batch from `member_seed(seed, i)`."""
    seed = secrets.randbits(32) if seed is None else seed
    seeds = member_seeds(seed, int(np.prod(batch_shape))) if batch_shape else seed
    bits = np.array(seeds, np.uint32).view(np.int32).reshape(batch_shape)
    return Stream(bits[()], np.zeros(batch_shape, np.int64)[()])


class Numbers:
    """Gives each row the numbers at its place in its stream. What it keeps is only a cache.

    Args:
        draws: What one step takes.
        layer: The layer's place among the stack's random ones, so that each has other numbers.
    """

    def __init__(self, draws: Draws, layer: int) -> None:
        self._draws, self._layer = draws, layer
        self._steps = min(max(_BLOCK_NUMBERS // max(draws.size, 1), 1), _BLOCK_STEPS)
        self._lock, self._generator = threading.Lock(), np.random.Generator(np.random.Philox(0))
        self._bits: Any = self._generator.bit_generator.state
        # The seed and the number of each row's block, where each begins, and the blocks.
        self._one: tuple[Any, Any] = None, None
        self._rows: tuple[Any, Any, Any] = np.empty((2, 0), np.int64), None, None

    def __reduce__(self) -> Any:
        return Numbers, (self._draws, self._layer)

    def at(self, stream: Stream) -> LeafValue:
        """An array with the stream's leading axes, and then one of `draws.size`."""
        xp = namespace(stream.position)
        if xp is NUMPY:
            with self._lock:
                return (self._of_rows if stream.position.ndim else self._of_one)(*stream)
        if xp.is_jax:
            return self._from_keys(*stream)
        if (known := to_numpy(stream)) is None:
            raise UntraceableError("", "it draws random numbers from NumPy")
        return xp.constant(self.at(known))

    def _of_one(self, seed: Any, position: Any) -> LeafValue:
        number, step = divmod(int(position), self._steps)
        if self._one[0] != (name := (int(seed), number)):
            self._one = name, self._block(*name)
        return self._one[1][step]

    def _of_rows(self, seeds: Any, positions: Any) -> LeafValue:
        shape, count = (*seeds.shape, self._draws.size), seeds.size
        if count * self._steps * self._draws.size > _MOST_KEPT:
            return np.reshape([*map(self._of_one, seeds.flat, positions.flat)], shape)
        if self._rows[0].shape[1] != count:
            blocks = np.empty((count * self._steps, shape[-1]))
            self._rows = np.full((2, count), -1), np.arange(count) * self._steps, blocks
        (held_seeds, held_numbers), starts, blocks = self._rows
        seeds, (numbers, steps) = seeds.ravel(), np.divmod(positions.ravel(), self._steps)
        for row in ((seeds != held_seeds) | (numbers != held_numbers)).nonzero()[0].tolist():
            held_numbers[row], start = -1, row * self._steps  # Until the block is whole.
            blocks[start : start + self._steps] = self._block(int(seeds[row]), int(numbers[row]))
            held_seeds[row], held_numbers[row] = seeds[row], numbers[row]
        return blocks.take(starts + steps, 0).reshape(shape)

    def _block(self, seed: int, number: int) -> LeafValue:
        """Philox is a function of a key and a counter, so any block is found at once."""
        self._bits["state"] = {"key": (seed % 2**32, self._layer), "counter": (0, number, 0, 0)}
        self._generator.bit_generator.state = self._bits
        is_normal = self._draws.distribution == "normal"
        draw = self._generator.standard_normal if is_normal else self._generator.random
        return draw((self._steps, self._draws.size))

    def _from_keys(self, seeds: Any, positions: Any) -> LeafValue:
        jax = require("jax", "jax")

        def draw(seed: Any, position: Any) -> LeafValue:
            key = jax.random.fold_in(jax.random.key(seed), self._layer)
            sample = getattr(jax.random, self._draws.distribution)
            return sample(jax.random.fold_in(key, position), (self._draws.size,))

        numbers = jax.vmap(draw)(seeds.ravel(), positions.ravel())
        return numbers.reshape((*seeds.shape, self._draws.size))
