"""Finds each member's info in that of a Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

# A dict of columns, in which `_key` says who has `key`, or a list with a dict for each member.
VectorInfos = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def member_info(infos: VectorInfos, index: int, size: int) -> dict[str, Any]:
    """One member's share. What has no row for each of the `size` members belongs to them all."""
    if not isinstance(infos, Mapping):
        return dict(infos[index])
    found = {}
    for key, value in infos.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in infos
        if is_mask or (f"_{key}" in infos and not infos[f"_{key}"][index]):
            continue
        if isinstance(value, Mapping):
            found[key] = member_info(value, index, size)
        else:
            has_rows = isinstance(value, (list, tuple)) or np.ndim(value)
            found[key] = value[index] if has_rows and len(value) == size else value
    return found


def keys_of(infos: VectorInfos) -> set[str]:
    return set(infos) if isinstance(infos, Mapping) else set().union(*infos)


def before_restart(info: dict[str, Any], reset_keys: Collection[str]) -> dict[str, Any]:
    """The info of a member's step, where the member may have restarted on the same step.

    The top level then has what vector wrappers add, beside the info of the restart, which is told
    by `reset_keys`. ALE has no `final_info`, and only the top level.
    """
    top = {key: value for key, value in info.items() if key not in ("final_obs", "final_info")}
    if info.get("final_info") is None:
        return top
    return {key: value for key, value in top.items() if key not in reset_keys} | info["final_info"]
