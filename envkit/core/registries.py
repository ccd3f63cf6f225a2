"""What users have registered in this process. A batch takes all of it to its workers."""

from collections.abc import Callable
from typing import Any

from envkit.specs.from_spaces import SPACES

# Each name's `Suite`.
SUITES: dict[str, Any] = {}
# The classes and functions that configs may name.
WRAPPERS: dict[str, Callable[..., Any]] = {}

REGISTRIES: dict[str, dict[Any, Any]] = {"space": SPACES, "suite": SUITES, "wrapper": WRAPPERS}
