"""Reads and writes a MuJoCo model in place."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from envkit.specs.structure import Constant

# No task changes these, and they are nearly all of a model's bytes.
_ASSETS, _LARGE = ("tex_", "mesh_", "skin_", "bvh_"), 2**15


class ModelFields:
    """Views of all that a reset or a physics parameter may change in one model.

    With `assets`, large textures and meshes too. Without, those are in `left_out`.
    """

    def __init__(self, model: Any, assets: bool = False) -> None:
        self.model = model
        self.views: list[Any] = []
        self.left_out: dict[str, Any] = {}
        self.numbers: list[tuple[Any, str]] = []
        for holder in (model, model.opt, model.stat):
            for name in dir(holder):
                value = None if name[0] == "_" else getattr(holder, name)
                if isinstance(value, np.ndarray) and value.size:
                    view = value.reshape(-1).view(np.uint8)
                    if name.startswith(_ASSETS) and value.nbytes > _LARGE and not assets:
                        self.left_out[name] = view
                    else:
                        self.views.append(view)
                # The model's own numbers are its sizes, but for flags that it derives.
                elif isinstance(value, (int, float)) and (holder is not model or "flg_" in name):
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


class SavedModel(Constant):
    """A model's fields as they were, without its large assets. Its pickle is compressed."""

    def __init__(self, fields: ModelFields) -> None:
        self.sizes = fields.sizes
        self._arrays, self._numbers = fields.read()

    def __getstate__(self) -> tuple[Any, ...]:
        return self.sizes, zlib.compress(self._arrays, 1), self._numbers

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.sizes, packed, self._numbers = state
        self._arrays = zlib.decompress(packed)

    def restore(self, fields: ModelFields) -> bool:
        """Writes them into a model of the same sizes, and says whether that changed it."""
        differs = fields.read() != (self._arrays, self._numbers)
        if differs:
            fields.write(self._arrays, self._numbers)
        return differs
