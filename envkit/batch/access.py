"""What `call` and `get` do with an attribute once they have found it."""

from __future__ import annotations

from typing import Any, NamedTuple


class IfCallable(NamedTuple):
    """The arguments of a call that, as Gymnasium's does, only reads what cannot be called."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def only_reads(found: Any, arguments: Any) -> bool:
    """`arguments` is `(args, kwargs)`, or None for reading."""
    return arguments is None or (isinstance(arguments, IfCallable) and not callable(found))


def used(found: Any, arguments: Any) -> Any:
    return found if only_reads(found, arguments) else found(*arguments[0], **arguments[1])
