"""What users have registered in this process. A batch takes all of it to its workers."""

from collections.abc import Callable
from typing import Any

from envkit.specs.conversions.from_spaces import SPACES

# Each name's `Suite`.
SUITES: dict[str, Any] = {}
# The classes and functions that configs may name.
WRAPPERS: dict[str, Callable[..., Any]] = {}

REGISTRIES: dict[str, dict[Any, Any]] = {"space": SPACES, "suite": SUITES, "wrapper": WRAPPERS}

# The registry and key of each entry that a worker was sent. Its own code may yet register that.
INHERITED: set[tuple[str, Any]] = set()


def claim_inherited(kind: str, key: Any) -> bool:
    """Whether the entry came from the parent process. It is so only once."""
    found = (kind, key) in INHERITED
    INHERITED.discard((kind, key))
    return found
