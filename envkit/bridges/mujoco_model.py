"""Reads and writes a MuJoCo model in place."""

from __future__ import annotations

from typing import Any

import numpy as np

# No task changes these, and they are nearly all of a model's bytes.
_ASSETS, _LARGE = ("tex_", "mesh_", "skin_", "bvh_"), 2**15


class ModelFields:
    """Views of all that a reset or a physics parameter may change in one model.

    With `assets`, large textures and meshes too.
    """

    def __init__(self, model: Any, assets: bool = False) -> None:
        self.views: list[Any] = []
        self.numbers: list[tuple[Any, str]] = []
        for holder in (model, model.opt, model.stat):
            for name in dir(holder):
                value = None if name[0] == "_" else getattr(holder, name)
                if isinstance(value, np.ndarray):
                    is_asset = name.startswith(_ASSETS) and value.nbytes > _LARGE
                    if value.size and (assets or not is_asset):
                        self.views.append(value.reshape(-1).view(np.uint8))
                elif holder is not model and isinstance(value, (int, float)):
                    self.numbers.append((holder, name))
        self.sizes = [len(view) for view in self.views]

    def read(self) -> tuple[bytes, list[Any]]:
        return b"".join(self.views), [getattr(*place) for place in self.numbers]

    def write(self, arrays: bytes, numbers: list[Any]) -> None:
        start, flat = 0, np.frombuffer(arrays, np.uint8)
        for view in self.views:
            view[:] = flat[start : start + len(view)]
            start += len(view)
        for (holder, name), number in zip(self.numbers, numbers, strict=True):
            setattr(holder, name, number)
