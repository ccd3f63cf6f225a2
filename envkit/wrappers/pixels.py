"""An environment's rendering as its observation."""

from __future__ import annotations

import inspect
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import BoundedArray

from envkit._arguments import reads_switches
from envkit._extras import require
from envkit._types import ImageSize, TimeStep
from envkit.core.bridge import PreparesRendering
from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import can_render, find_layer
from envkit.errors import SpecError, UnsupportedError
from envkit.transforms.extras import Extension
from envkit.transforms.images import Resize, image_size


class PixelObservationWrapper(EpisodeWrapper):
    """Adds what `environment.render()` shows to the observation, as uint8 RGB.

    dm_control draws at the size asked for; other frames are resized by area.

    Needs the `render` and `images` extras.

    Specs: adds a uint8 image, or has only that.

    >>> import envkit
    >>> env = PixelObservationWrapper(envkit.load("gym:CartPole-v1"), 64)
    >>> env.reset().observation["pixels"].shape
    (64, 64, 3)

    Args:
        environment: One that renders RGB frames, or has dm_control's `physics`.
        size: (height, width), or one number for both.
        key: The image's key. An observation that is not a dict moves under `observation`.
        pixels_only: Makes the image the whole observation.
        camera_id: A dm_control camera's name or number. By default, the suite's choice.
    """

    _unsaved = {"_options", "_resize"}

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        size: ImageSize = (84, 84),
        key: str = "pixels",
        pixels_only: bool = False,
        camera_id: int | str | None = None,
    ) -> None:
        super().__init__(environment)
        self._size = height, width = image_size(self, "size", size)
        self._key = key
        self._resize: Resize | None = None
        self._uses_physics = not can_render(environment)
        if self._uses_physics and not hasattr(environment, "physics"):
            raise UnsupportedError(
                f"{type(self).__name__}: the environment renders no RGB frames. "
                "Make it with render_mode='rgb_array', or give it a render method."
            )
        accepted = inspect.signature(self._renderer()).parameters
        self._options: dict[str, Any] = {}
        if "height" in accepted:
            self._options = {"height": height, "width": width}
        elif camera_id is not None:
            raise ValueError(
                f"{type(self).__name__}: camera_id must be None outside dm_control. Gymnasium's "
                "MuJoCo tasks take camera_id or camera_name when they are loaded."
            )
        else:
            require("cv2", "images")
        if camera_id is not None:
            self._options["camera_id"] = camera_id
        if (bridge := find_layer(self._environment, PreparesRendering)) is not None:
            bridge.prepare_rendering(**self._options)
        spec = BoundedArray((height, width, 3), np.uint8, 0, 255, key)
        self._extend = None
        if not pixels_only:
            self._extend = Extension(self, self._specs.observations, {key: spec})
        self._set_specs(observations=spec if self._extend is None else self._extend.spec)

    def _renderer(self) -> Any:
        # Looked up each time, since a composer task has new physics in every episode.
        return (self._environment.physics if self._uses_physics else self._environment).render

    def _frame(self) -> Any:
        frame = np.asarray(self._renderer()(**self._options))
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise SpecError(
                f"render gave {frame.dtype} of shape {frame.shape}",
                "Return uint8 of shape (height, width, 3).",
            ).within(self, "observation")
        if frame.shape[:2] == self._size:
            return frame.copy()
        if self._resize is None or self._resize.source_spec.shape != frame.shape:
            self._resize = Resize(BoundedArray(frame.shape, np.uint8, 0, 255), self._size)
        return self._resize.apply(frame, ())

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._extend is None:
            return timestep._replace(observation=self._frame())
        return self._extend(timestep, {self._key: self._frame()})
