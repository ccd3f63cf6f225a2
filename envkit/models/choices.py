"""Numbers the actions of a discrete spec."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds
from envkit.specs.kinds import OneHotArray
from envkit.specs.rows import Rows

_MOST = 2**16


class Choices:
    """Every action of a spec of integers, bools and one-hot vectors, the last element fastest."""

    def __init__(self, owner: str, spec: SpecTree) -> None:
        self._owner = owner
        self.rows = Rows(spec, field="action")
        self._sizes: list[int] = []
        for path, leaf in self.rows.structure.items():
            if isinstance(leaf, OneHotArray):
                self._sizes.append(leaf.num_values)
            elif leaf.dtype.kind in "biu":
                low, high = (bound.ravel().tolist() for bound in bounds(leaf))
                self._sizes += [most - least + 1 for least, most in zip(low, high, strict=True)]
            else:
                problem = f"expected discrete actions, got {leaf.dtype}"
                fix = "Put DiscretizeActionWrapper on it."
                raise SpecError(problem, fix, path).within(owner, "action")
        self.count = math.prod(self._sizes)
        if not self._sizes or self.count > _MOST:
            problem = f"expected from 1 to {_MOST} actions to choose from"
            raise SpecError(problem, "Offer fewer, with a wrapper.").within(owner, "action")
        digits = iter(np.unravel_index(np.arange(self.count), self._sizes))
        leaves = [self._column(leaf, digits) for leaf in self.rows.structure.leaves]
        self._table = self.rows.unflatten(leaves)

    def _column(self, leaf: Any, digits: Any) -> Any:
        if isinstance(leaf, OneHotArray):
            return np.eye(leaf.num_values, dtype=leaf.dtype)[next(digits)]
        offsets = np.array([next(digits) for _ in range(math.prod(leaf.shape))], np.int64)
        return (offsets.T.reshape(self.count, *leaf.shape) + bounds(leaf)[0]).astype(leaf.dtype)

    def actions(self, indices: Any) -> ValueTree:
        """The batch of actions with these numbers."""
        return self.rows.take(self._table, np.asarray(indices))

    def action(self, index: int) -> ValueTree:
        return self.rows.take(self.actions([index]), 0)

    def indices(self, actions: ValueTree, count: int) -> Any:
        """The number of each of a batch of `count` actions."""
        try:
            parts = self.rows.flatten(self.rows.read(actions, count))
        except SpecError as error:
            error.within(self._owner, "the policy's action")
            raise
        digits: list[Any] = []
        for leaf, part in zip(self.rows.structure.leaves, parts, strict=True):
            if isinstance(leaf, OneHotArray):
                digits.append(part.argmax(-1))
            else:
                digits += list((part.astype(int) - bounds(leaf, int)[0]).reshape(count, -1).T)
        return np.ravel_multi_index(tuple(digits), self._sizes)
