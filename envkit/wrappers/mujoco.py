"""A dm_control camera as the observation."""

from __future__ import annotations

import dm_env

from envkit.core.acme import AcmeSubclassing
from envkit.wrappers.pixels import PixelObservationWrapper

_REFUSALS = {
    "_convert_timestep": "Override _on_step(timestep), which sees FIRST too, and call super."
}


class MujocoPixelWrapper(AcmeSubclassing, PixelObservationWrapper, refusals=_REFUSALS):
    """Makes one camera's uint8 frame the whole observation, which is then no dict.

    The frame has `height` rows and `width` columns, and comes from the camera `camera_id`.

    Needs the `control` extra.

    Specs: the observation is one uint8 image.

    >>> import envkit
    >>> with MujocoPixelWrapper(envkit.load("control:cartpole:swingup")) as env:
    ...     env.reset().observation.shape
    (84, 84, 3)
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        *,
        height: int = 84,
        width: int = 84,
        camera_id: int | str = 0,
    ) -> None:
        super().__init__(environment, (height, width), pixels_only=True, camera_id=camera_id)
