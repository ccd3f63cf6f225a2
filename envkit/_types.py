"""Names for the types that recur."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

# dm_env specs, alone or nested in dicts, tuples, lists and namedtuples.
SpecTree: TypeAlias = Any
# Arrays and scalars in the structure of a `SpecTree`.
ValueTree: TypeAlias = Any
# Top-level keys, or paths such as `arm/angle`. None leaves the choice to the wrapper.
Keys: TypeAlias = Iterable[Any] | None
FilePath: TypeAlias = str | os.PathLike[str]
