"""Turns a recorded episode into a video."""

from __future__ import annotations

from typing import Any

from envkit._types import FilePath
from envkit.errors import SpecError
from envkit.media.pictures import ObservationPicture
from envkit.media.video_file import VideoWriter
from envkit.recording.episode import Episode

_IF_UNCLEAR = (
    "Open a recording.VideoWriter, and for each image of that leaf in episode.observation, "
    "write image[-1] if they are first, or image[..., -1] if they are last."
)


def write_video(
    episode: Episode,
    path: FilePath,
    *,
    observation_key: Any = None,
    frame_rate: float = 30,
) -> None:
    """Writes a stored `episode` at `path`, as an mp4 or GIF of `frame_rate` frames a second.

    It shows the leaf `observation_key`, or else the observation's largest picture. A small picture
    is enlarged by a whole factor. Needs the `video` extra.
    """
    layout = episode._layout
    try:
        picture = ObservationPicture(layout.spec.observations, observation_key, _IF_UNCLEAR)
    except SpecError as error:
        error.within("write_video", "observation")
        raise
    with VideoWriter(path, frame_rate) as writer:
        for frame in episode[layout.by_field["observation"][picture.index].name]:
            writer.write(picture(frame))
