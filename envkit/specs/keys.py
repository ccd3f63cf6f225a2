"""The leaves that a wrapper's `keys` choose."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from envkit._arguments import suggestion
from envkit._types import Keys, SpecTree
from envkit.errors import SpecError
from envkit.specs.masks import is_mask
from envkit.specs.structure import Path, Structure, key_name, path_name

_TREATS_MASKS = contextvars.ContextVar("treats_masks", default=False)


@contextlib.contextmanager
def treating_masks(treats: bool) -> Iterator[None]:
    """Within this, if `treats`, a mask of legal actions is chosen like any other leaf."""
    token = _TREATS_MASKS.set(treats)
    try:
        yield
    finally:
        _TREATS_MASKS.reset(token)


def named_paths(spec: SpecTree, keys: Keys) -> list[Path]:
    """The part that each key names: a top-level key, or a path such as `arm/angle`.

    None names the whole.
    """
    if keys is None:
        return [()]
    names = [key_name(key) for key in ([keys] if isinstance(keys, (str, int)) else keys)]
    if not names:
        raise SpecError("no keys were given", "Name at least one, or give None for all.")
    known: dict[str, dict[Path, None]] = {}
    for path in Structure(spec).paths:
        for depth in range(1, len(path) + 1):
            known.setdefault(path_name(path[:depth]), {})[path[:depth]] = None
    for name in names:
        if name not in known:
            fix = suggestion(name, known) if known else "The spec has no keys; leave them out."
            raise SpecError(f"there is no key {name!r}", fix)
    return [path for name in dict.fromkeys(names) for path in known[name]]


def chosen_paths(spec: SpecTree, keys: Keys, *, masks: bool = True) -> set[Path]:
    """The leaves under `keys`. Without `masks`, a mask of legal actions only if it is named."""
    parts, masks = set(named_paths(spec, keys)), masks or _TREATS_MASKS.get()
    return {
        path
        for path in Structure(spec).paths
        for depth in range(len(path) + 1)
        if path[:depth] in parts and (masks or is_mask(path[:depth]) or not is_mask(path))
    }
