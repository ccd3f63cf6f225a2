"""What the bridges of dm_control's suites share: cameras, and physics parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from envkit._arguments import suggestion, whole_number
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.bridge import Bridge, PreparesRendering
from envkit.suites.opengl import working_backend


@contextlib.contextmanager
def without_new_context(physics: Any) -> Iterator[None]:
    """Some tasks ask for a rendering context only to send it their new terrain.

    One that is made later reads the terrain by itself, so none is made for this.
    """
    physics._make_rendering_contexts = lambda: None
    try:
        yield
    finally:
        del physics._make_rendering_contexts


class PhysicsBridge(DmEnvWrapper, PreparesRendering):
    """A dm_control task. `physics` and `task` are reachable through it."""

    # Attributes do not hold a dm_control task's state, so a suite saves that itself or refuses.
    _save_inside, _load_inside = Bridge._save_inside, Bridge._load_inside

    def __init__(self, environment: Any, camera_id: int | str = 0) -> None:
        super().__init__(environment)
        self._camera_id = camera_id if environment.physics.model.ncam else -1
        self._parameters: dict[str, float] = {}

    def render(self, height: int = 240, width: int = 320, **options: Any) -> Any:
        """An RGB frame. `options`, such as `camera_id`, go to `physics.render`."""
        options.setdefault("camera_id", self._camera_id)
        return self._environment.physics.render(height, width, **options).copy()

    def close(self) -> None:
        physics = self._environment.physics
        if physics._contexts:
            physics._free_rendering_contexts()
        super().close()

    def prepare_rendering(
        self, height: int = 240, width: int = 320, camera_id: int | str = -1, **options: Any
    ) -> None:
        working_backend()
        model = self._environment.physics.model.ptr
        whole_number("render", "height", height, 1, model.vis.global_.offheight)
        whole_number("render", "width", width, 1, model.vis.global_.offwidth)
        names = [model.camera(index).name for index in range(model.ncam)]
        if not isinstance(camera_id, str):
            whole_number("render", "camera_id", camera_id, -1, model.ncam - 1)
        elif camera_id not in names:
            raise ValueError(f"There is no camera {camera_id!r}. {suggestion(camera_id, names)}")
