"""What a model returns, and how it is held to the specs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._types import SpecTree, ValueTree
from envkit.errors import SpecError
from envkit.specs.bounds import bounds, is_float, is_numeric
from envkit.specs.kinds import OneHotArray, is_one_hot
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Constant, Path, Structure


class Prediction(NamedTuple):
    """A model's answer for a whole batch. A plain tuple of the first two or more will do.

    Attributes:
        observation: The next observations.
        reward: The rewards.
        terminated: A bool for each member, or None if the model ends no episode.
        state: The model's next state, if it was given an `initial_state`.
    """

    observation: Any
    reward: Any
    terminated: Any = None
    state: Any = None


class _Leaf:
    def __init__(self, path: Path, leaf: Any, clip: bool) -> None:
        self._leaf, self._clip = leaf, clip and is_numeric(leaf)
        self._reader = LeafReader(leaf, path, copy=True)
        self._wide = LeafReader(Array(leaf.shape, np.float64), path)
        self._limits: Any = bounds(leaf) if is_numeric(leaf) else (None, None)

    def read(self, value: Any, ignored: Any, blank: Any) -> Any:
        reader, leaf, lead = self._reader, self._leaf, ignored.shape
        if not is_numeric(leaf):
            return reader.read(value, lead)
        array = reader.as_array(value)
        if array.shape != lead + leaf.shape or array.dtype.kind not in "biuf":
            array = self._wide.read(value, lead)
        if ignored.any():
            array = np.where(ignored.reshape(-1, *[1] * len(leaf.shape)), blank, array)
        low, high = self._limits
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            self._refuse(~np.isfinite(array), array, "a finite number", "Look for a divergence.")
        if self._clip and isinstance(leaf, OneHotArray):
            array = np.arange(leaf.num_values) == array.argmax(-1)[:, None]
        elif self._clip:
            whole = array.dtype.kind == "f" and not is_float(leaf)
            array = np.clip(np.rint(array) if whole else array, low, high)
        narrows = array.dtype.kind == leaf.dtype.kind == "f" and array.dtype > leaf.dtype
        if narrows and (huge := np.abs(array) > np.finfo(leaf.dtype).max).any():
            self._refuse(huge, array, f"a finite {leaf.dtype}", "Look for a divergence.")
        array = reader.read(array, lead)
        if isinstance(leaf, BoundedArray) and (outside := (array < low) | (array > high)).any():
            at = tuple(np.argwhere(outside)[0][1:])
            expected = f"a value in [{low[at]!s}, {high[at]!s}]"
            self._refuse(outside, array, expected, "Bound the model's output, or pass clip=True.")
        if isinstance(leaf, OneHotArray) and not is_one_hot(array):
            raise reader.error("expected one-hot vectors", "Pass clip=True to take the largest.")
        return array

    def _refuse(self, wrong: Any, array: Any, expected: str, fix: str) -> None:
        at = tuple(np.argwhere(wrong)[0])
        raise self._reader.error(f"expected {expected}, got {array[at]!s} for member {at[0]}", fix)


class OutputReader(Constant):
    """Reads one field of a prediction as a copy. Rows that are `ignored` may hold any number."""

    def __init__(self, field: str, spec: SpecTree, blanks: list[Any], clip: bool = False) -> None:
        self._field, self._structure, self._blanks = field, Structure(spec), blanks
        self._leaves = [_Leaf(path, leaf, clip) for path, leaf in self._structure.items()]

    def __call__(self, value: ValueTree, ignored: Any) -> ValueTree:
        try:
            parts = zip(self._leaves, self._structure.flatten(value), self._blanks, strict=True)
            leaves = [leaf.read(part, ignored, blank) for leaf, part, blank in parts]
        except SpecError as error:
            problem = f"the model's output does not fit the spec: {error.problem}"
            fix = "Return a bool for each member." if self._field == "terminated" else error.fix
            named = SpecError(problem, fix, error.path)
            raise named.within("SimulatedEnvironment", self._field) from None
        return self._structure.unflatten(leaves)
