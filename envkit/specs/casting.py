"""Changes the dtype of arrays, and refuses numbers that the new one cannot hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._types import DType, LeafValue
from envkit.errors import SpecError, name_of_owner
from envkit.specs.bounds import dtype_range
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.printing import brief
from envkit.specs.structure import Constant, Path

DTYPES = [np.dtype(code) for code in "?bBhHiIlLqQefd"]


def _needs_no_check(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    # Real quantities outgrow float16, so a cast to it is checked; to float32 it is not.
    return np.can_cast(source, target) or (target.kind == "f" and target.itemsize >= 4)


class Caster(Constant):
    """Casts arrays of numbers to `dtype`. Its errors name `path`, `owner` and `field`."""

    def __init__(self, dtype: DType, path: Path = (), owner: object = "", field: str = "") -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.path = path
        self._owner, self._field = name_of_owner(owner), field
        numeric = self.dtype.kind in "biuf"
        self._safe = frozenset(d for d in DTYPES if numeric and _needs_no_check(d, self.dtype))
        self._takes_all = len(self._safe) == len(DTYPES)

    def cast(self, array: LeafValue, xp: Library = NUMPY) -> LeafValue:
        """`array` in the dtype; itself, if it has that already."""
        if array.dtype is self.dtype:
            return array
        if (
            not self._takes_all
            and (known := xp.peek(array)) is not None
            and known.dtype not in self._safe
        ):
            self.check_fit(np.asarray(known))
        return xp.astype(array, self.dtype)

    def check_fit(self, array: LeafValue) -> None:
        """Refuses numbers that the dtype would change by more than rounding a float."""
        if not array.size:
            return
        if self.dtype.kind == "f":
            with np.errstate(over="ignore"):
                lost = np.isinf(array.astype(self.dtype)) & np.isfinite(array)
            culprit = array[lost].flat[0] if lost.any() else None
        else:
            if array.dtype.kind == "f" and not (array == np.trunc(array)).all():
                raise self.error(
                    f"expected whole numbers for {self.dtype}, got {brief(array)}",
                    "Round the value, or make the spec floating-point.",
                )
            least, most = dtype_range(self.dtype)
            low, high = array.min().item(), array.max().item()
            culprit = low if low < least else high if high > most else None
        if culprit is not None:
            raise self.error(
                f"{culprit} does not fit in {self.dtype}",
                "Use a wider dtype for this leaf, or scale it first.",
            )

    def error(self, problem: str, fix: str) -> SpecError:
        error = SpecError(problem, fix, self.path)
        return error.within(self._owner, self._field) if self._owner else error
