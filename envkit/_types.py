"""Names for the types that recur."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
else:  # NumPy does not load that module by itself.
    ArrayLike = DTypeLike = Any

# Only mypy takes this name for true. Pyright reads what Python runs.
MYPY = False
if MYPY:
    # Given an alias of Any, mypy picks the first overload of, say, `np.where`. So these are Any.
    from typing import Any as LeafValue
    from typing import Any as SpecTree
    from typing import Any as ValueTree

    from envkit._mypy_timestep import TimeStep as TimeStep
else:
    from dm_env import TimeStep as TimeStep

    # dm_env specs, alone or nested in dicts, tuples, lists and namedtuples.
    SpecTree: TypeAlias = Any
    # Arrays and scalars in the structure of a `SpecTree`.
    ValueTree: TypeAlias = Any
    # One array or scalar of a `ValueTree`.
    LeafValue: TypeAlias = Any

if TYPE_CHECKING and not MYPY:
    import dm_env

    class BatchTimeStep(dm_env.TimeStep):
        """For pyright: dm_env says that these give a bool, and for a batch they give an array."""

        def first(self) -> Any: ...
        def mid(self) -> Any: ...
        def last(self) -> Any: ...

else:
    BatchTimeStep = TimeStep

# Top-level keys, or paths such as `arm/angle`. None leaves the choice to the wrapper.
Keys: TypeAlias = Iterable[Any] | None
FilePath: TypeAlias = str | os.PathLike[str]
DType: TypeAlias = DTypeLike
# (height, width), or one number for both.
ImageSize: TypeAlias = int | Sequence[int]

# Leading batch and time axes: their sizes, or one size for one axis.
BatchShape: TypeAlias = int | Sequence[int]

# Members of a batch as a caller names them: by indices or by a mask. Once read, they are `Indices`.
Members: TypeAlias = ArrayLike
Indices: TypeAlias = np.ndarray[Any, Any]
# A bool for each row of a batch.
Mask: TypeAlias = np.ndarray[Any, Any]

# The options that more than one file takes. Each is also checked at run time, by `one_of`.
Padding: TypeAlias = Literal["zero", "repeat"]
StackAxis: TypeAlias = Literal[-1, 0]
ResizeMethod: TypeAlias = Literal["area", "bilinear", "nearest", "pillow"]
Precision: TypeAlias = Literal[16, 32, 64]
RenderMode: TypeAlias = Literal["rgb_array"]
LifeLossMode: TypeAlias = Literal["end", "restart", "discount"]
Windows: TypeAlias = Literal["first", "random", "mixed"]
Schedule: TypeAlias = Literal[
    "constant",
    "random_walk",
    "drift_up",
    "drift_down",
    "cyclic_up",
    "cyclic_down",
    "uniform",
    "saw_wave",
]
