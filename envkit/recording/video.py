"""Turns a recorded episode into a video."""

from __future__ import annotations

import os
from typing import Any

from envkit.errors import SpecError
from envkit.recording.episode import Episode
from envkit.wrappers.video import picture_index
from envkit.wrappers.video_file import VideoWriter, to_rgb

_MIN_SIDE = 256


def write_video(
    episode: Episode,
    path: str | os.PathLike[str],
    *,
    observation_key: Any = None,
    frame_rate: float = 30,
) -> None:
    """Writes an mp4 or GIF of `observation_key`, or else of the observation's largest picture.

    A small picture is enlarged by a whole factor. Needs the `video` extra.
    """
    layout = episode._layout
    try:
        index = picture_index(layout.spec.observations, observation_key)
    except SpecError as error:
        error.within("write_video", "observation")
        raise
    frames = episode[layout.by_field["observation"][index].name]
    zoom = max(_MIN_SIDE // max(frames.shape[1:3]), 1)
    with VideoWriter(path, frame_rate) as writer:
        for frame in frames:
            writer.write(to_rgb(frame).repeat(zoom, axis=0).repeat(zoom, axis=1))
