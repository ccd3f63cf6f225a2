"""Saves all of MuJoCo's data, since a step reads fields that the step before it derived."""

from __future__ import annotations

import re
import zlib
from typing import Any, NamedTuple

import numpy as np

from envkit._extras import require
from envkit.bridges.saving.mujoco_model import ModelFields
from envkit.specs.structure import Constant

# MuJoCo's own pickle leaves out flags, the solver's statistics, and the counts of what is awake.
_FORGOTTEN = re.compile(r"flg_\w+|solver_\w+|n\w+_awake")


def why_too_old() -> str | None:
    """The cause and the fix, if this MuJoCo cannot put data back in place."""
    mujoco = require("mujoco", "mujoco")
    if hasattr(mujoco, "mj_copyData"):
        return None
    return (
        f"snapshots need mujoco 3.5 or later, and this is {mujoco.__version__}. "
        "Run: pip install --upgrade mujoco, and add dm_control to that command if you use it."
    )


class _Packed(NamedTuple):
    """MuJoCo's pickle of the data and its model, without the model's large assets."""

    rest: bytes
    # Each asset's offset in `rest`, its name and its size.
    gaps: list[tuple[int, str, int]]
    forgotten: dict[str, Any]
    arena_used: int


def _pack(data: Any) -> _Packed:
    whole = data.__getstate__()
    found: dict[int, tuple[str, int]] = {}
    for name, view in ModelFields(data.model).left_out.items():
        start = whole.find(view.data)
        while start in found:  # Two assets are equal.
            start = whole.find(view.data, start + len(view))
        # A match in a run of one pattern may not be where the asset is. Runs compress well anyway.
        if start >= 0 and whole.find(view.data, start + 1, start + len(view) + 4096) < 0:
            found[start] = name, len(view)
    rest, gaps, end = bytearray(), [], 0
    for start, (name, size) in sorted(found.items()):
        if start >= end:
            rest += whole[end:start]
            gaps.append((len(rest), name, size))
            end = start + size
    rest += whole[end:]
    forgotten = {name: getattr(data, name) for name in dir(data) if _FORGOTTEN.fullmatch(name)}
    return _Packed(zlib.compress(rest, 1), gaps, forgotten, data.parena)


def _unpack(packed: _Packed, assets: dict[str, Any]) -> Any:
    rest, end = zlib.decompress(packed.rest), 0
    parts: list[Any] = []
    for start, name, size in packed.gaps:
        if len(assets.get(name, ())) != size:
            raise ValueError(
                f"Cannot restore a snapshot of a MuJoCo model whose {name} has another size. "
                "Restore a snapshot into a stack that was built the same way."
            )
        parts += rest[end:start], assets[name]
        end = start
    kind = require("mujoco", "mujoco").MjData
    data = kind.__new__(kind)
    data.__setstate__(b"".join([*parts, rest[end:]]))
    for name, value in packed.forgotten.items():
        if isinstance(value, np.ndarray):
            getattr(data, name)[...] = value
        else:
            setattr(data, name, value)
    data.parena = max(data.parena, packed.arena_used)
    return data


def _copy(data: Any, model: Any) -> Any:
    """Unlike `copy.copy`, it shares the model."""
    mujoco = require("mujoco", "mujoco")
    twin = mujoco.MjData(model)
    mujoco.mj_copyData(twin, model, data)
    return twin


def has_same_sizes(data: Any, other: Any) -> bool:
    return (data.nbuffer, data.narena) == (other.nbuffer, other.narena)


class SavedData(Constant):
    """An `MjData` as it was, with its contacts and constraints. Its pickle is kilobytes."""

    def __init__(self, data: Any) -> None:
        self._data: Any = _copy(data, data.model)
        self._packed: _Packed | None = None

    def __getstate__(self) -> dict[str, Any]:
        self._packed = self._packed or _pack(self._data)
        return {"_data": None, "_packed": self._packed}

    def opened(self, live: Any) -> Any:
        """The data, not to be changed. A pickled one takes its assets from the model of `live`."""
        if self._data is not None:
            return self._data
        assert self._packed is not None
        fields = ModelFields(live.model)
        data = _unpack(self._packed, fields.left_out)
        # So that many snapshots do not each keep a model.
        is_alike = has_same_sizes(data, live) and ModelFields(data.model).sizes == fields.sizes
        self._data = _copy(data, live.model) if is_alike else data
        return self._data

    def restore(self, live: Any) -> None:
        """Copies it into data of the same sizes."""
        require("mujoco", "mujoco").mj_copyData(live, live.model, self.opened(live))
