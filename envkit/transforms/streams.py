"""The random numbers of a layer. They are a pure function of a row's seed and its position."""

from __future__ import annotations

import secrets
import threading
from typing import Any, NamedTuple

import numpy as np

from envkit._extras import require
from envkit._seeds import member_seeds
from envkit._types import Indices, LeafValue
from envkit.errors import UntraceableError
from envkit.specs.namespaces import NUMPY, namespace, to_numpy
from envkit.specs.structure import Shape
from envkit.transforms.stateful import Draws

# A block is drawn in one call. It has at most these numbers and steps, or else one step's.
_BLOCK_NUMBERS, _BLOCK_STEPS = 1024, 256
# Past this many numbers, the blocks of seeds that are not in use are dropped.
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
        # One environment's block, after its seed and its number.
        self._one: tuple[Any, Any] = None, None
        # The slot of each seed, and the last call's seeds with their slots.
        self._slots: dict[int, int]
        self._last: tuple[bytes | None, Any]
        self._most_rows = 0
        self._forget()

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
        shape = (*seeds.shape, self._draws.size)
        if self._steps == 1:  # No block would serve twice.
            return np.reshape([*map(self._of_one, seeds.flat, positions.flat)], shape)
        seeds, (numbers, steps) = seeds.ravel(), np.divmod(positions.ravel(), self._steps)
        slots = self._slots_of(seeds)
        drawn = self._blocks[slots, steps]
        for row in (self._held[slots] != numbers).nonzero()[0].tolist():
            slot, block = slots[row], self._block(int(seeds[row]), int(numbers[row]))
            self._held[slot] = -1  # Until the block is whole.
            self._blocks[slot], drawn[row] = block, block[steps[row]]
            self._held[slot] = numbers[row]
        return drawn.reshape(shape)

    def _slots_of(self, seeds: Any) -> Indices:
        """Where each seed's block is kept, whichever rows it comes with."""
        if self._last[0] != (key := seeds.tobytes()):
            self._most_rows = max(self._most_rows, len(seeds))
            if len(self._slots) > max(_MOST_KEPT // _BLOCK_NUMBERS, 2 * self._most_rows):
                self._forget()
            slots = [self._slots.setdefault(seed, len(self._slots)) for seed in seeds.tolist()]
            if len(self._slots) > len(self._held):
                self._make_room(max(len(self._slots), 2 * len(self._held)))
            self._last = key, np.array(slots, np.intp)
        return self._last[1]

    def _make_room(self, count: int) -> None:
        """Empties the slots, of which there are then `count`."""
        blocks = np.empty((count, self._steps, self._draws.size))
        # Each slot's block, and that block's number in its stream.
        self._blocks, self._held = blocks, np.full(count, -1)

    def _forget(self) -> None:
        self._last = None, None
        self._make_room(0)
        self._slots = {}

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
