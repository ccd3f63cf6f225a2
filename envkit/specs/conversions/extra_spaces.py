"""Spaces for the specs that Gymnasium's own would misdescribe."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from envkit.specs.kinds import is_one_hot


class OneHot(spaces.Box):
    """A `Box` that holds, and samples, one-hot vectors only."""

    def __init__(self, num_values: int, dtype: Any) -> None:
        super().__init__(0, 1, (num_values,), dtype)

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        count = self.shape[0]
        return (np.arange(count) == self.np_random.integers(count)).astype(self.dtype)

    def contains(self, x: Any) -> bool:
        return super().contains(x) and is_one_hot(np.asarray(x))


class AnyText(spaces.Text):
    """A `Text` that holds every string, as a `StringArray` does, and samples short ones."""

    def __init__(self) -> None:
        super().__init__(256, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)
