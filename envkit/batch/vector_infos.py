"""Finds each member's info in that of a Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

_FINALS = ("final_obs", "_final_obs", "final_info", "_final_info")


def member_info(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """One member's share of a dict of arrays, in which `_key` says who has `key`."""
    found = {}
    for key, value in infos.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in infos
        if is_mask or (f"_{key}" in infos and not infos[f"_{key}"][index]):
            continue
        if isinstance(value, Mapping):
            found[key] = member_info(value, index)
        else:
            found[key] = value[index] if isinstance(value, list) or np.ndim(value) else value
    return found


def without_finals(infos: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in infos.items() if key not in _FINALS}


def last_infos(infos: Mapping[str, Any], reset_keys: Collection[Any]) -> dict[str, Any]:
    """The infos of the members that have ended, where they restart on the same step.

    The top level has what vector wrappers add, beside the infos of the restart, which are told by
    `reset_keys`. ALE has no `final_info`, and only the top level.
    """
    top = without_finals(infos)
    if "final_info" not in infos:
        return top
    return {key: value for key, value in top.items() if key not in reset_keys} | infos["final_info"]
