"""Wrappers that film episodes."""

from __future__ import annotations

import itertools
import os
import pathlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import dm_env
import numpy as np

from envkit._arguments import one_of, reads_switches, real_number, whole_number
from envkit._declarations import overrides
from envkit._files import partial_name, publish_new
from envkit._types import FilePath, LeafValue, TimeStep, ValueTree
from envkit.core.stack import can_render
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError, blaming
from envkit.media.pictures import ObservationPicture, fitted, to_rgb
from envkit.media.video_file import VideoWriter, as_html, ffmpeg
from envkit.specs.images import image_axes
from envkit.specs.structure import Structure, leaves_with_paths
from envkit.transforms.images import image_size

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Format = Literal["mp4", "gif"]
_MAX_DIAGONAL = 10_000


class VideoWrapper(WritingWrapper):
    """Streams every `record_every`-th episode to a video. Needs the `video` extra.

    A subclass may override `_render_frame(observation)`. One that overrides `_write_frames()` or
    `_append_frame(observation)` finds the episode in the list `_frames`; no other keeps frames.
    As in Acme, the arguments are attributes, such as `_frame_rate`.

    An image whose spec does not say which axis is which is shown by its number of channels. Three
    are RGB, and four are RGBA if the last is opaque. Another multiple of 3 is taken for a stack in
    `FrameStackingWrapper`'s order, and its newest frame is shown. Of any other number, the last
    channel is shown.

    Specs: unchanged.

    >>> import tempfile
    >>> import envkit
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with VideoWrapper(envkit.load("gym:CartPole-v1"), path=folder, record_every=1) as env:
    ...         while not env.step(0).last():
    ...             pass
    >>> len(env.video_paths)
    1

    Args:
        environment: The environment to wrap.
        path: The folder. Files are `{filename}_{episode:04d}.mp4`, counted from 1, with a
            further number where that name is taken.
        filename: Begins each file's name. It names no folder.
        record_every: With 100, episodes 100, 200 and so on are filmed.
        frame_rate: Frames a second.
        observation_key: The leaf to film. By default, what `render` gives or, where there is no
            rendering, the observation's largest picture.
        format: `"mp4"` or `"gif"`.
        process_path: A function from `path` and `"videos"` to the folder to use.
        figsize: The video's (height, width) in pixels, or the length of its diagonal.
        to_html: Writes each video inside an `.html` file.

    Attributes:
        video_paths: The files finished so far.
    """

    _keeps_values = True
    # A restore ends the video under way, and the next begins with the next episode.
    _unsaved = {"path", "_path", "_writer", "_filming", "_frames", "video_paths"}

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        *,
        path: FilePath = "videos",
        filename: str = "",
        record_every: int = 100,
        frame_rate: float = 30,
        observation_key: Any = None,
        format: _Format = "mp4",
        process_path: Callable[[str, str], FilePath] | None = None,
        figsize: float | Sequence[int] | None = None,
        to_html: bool = False,
    ) -> None:
        super().__init__(environment)
        self._writer: VideoWriter | None = None
        self._filming = False
        self._record_every = whole_number(self, "record_every", record_every)
        self._frame_rate = real_number(self, "frame_rate", frame_rate, 0.01, 1000)
        self._format = one_of(self, "format", format, ("mp4", "gif"))
        if pathlib.PureWindowsPath(f"{filename}_").name != f"{filename}_":  # Either kind of slash.
            raise ValueError(
                f"{type(self).__name__}: filename must be a name with no folder in it, got "
                f"{filename!r}. Give the folder as path."
            )
        self._structure = Structure(self._specs.observations)
        self._picture = None
        is_plain = type(self)._render_frame is VideoWrapper._render_frame
        if observation_key is not None or (is_plain and not can_render(self._environment)):
            spec = self._specs.observations
            with blaming(self, "observation"):
                self._picture = ObservationPicture(spec, observation_key)
        self._figsize: Any = None
        if isinstance(figsize, Sequence):
            self._figsize = image_size(self, "figsize", figsize)
        elif figsize is not None:
            self._figsize = real_number(self, "figsize", figsize, 1, _MAX_DIAGONAL)
        self._to_html = one_of(self, "to_html", to_html, (False, True))
        self._collects = overrides(self, VideoWrapper, "_write_frames", "_append_frame")
        if not overrides(self, VideoWrapper, "_write_frames"):
            ffmpeg()
        folder = path if process_path is None else process_path(os.fspath(path), "videos")
        folder = pathlib.Path(folder).expanduser().resolve()
        folder.mkdir(parents=True, exist_ok=True)
        # Acme's subclasses read these, by these names.
        self._path, self._filename, self._counter = str(folder), filename or "episode", 0
        if self._collects:
            self._frames: list[LeafValue] = []
        self.video_paths: list[pathlib.Path] = []

    def _set_state(self, state: Any) -> None:
        self._finish()
        super()._set_state(state)

    def _render_frame(self, observation: ValueTree) -> Any:
        if self._picture is None:
            return self._environment.render()
        return self._picture(self._structure.flatten(observation)[self._picture.index])

    def _shown(self, observation: ValueTree) -> LeafValue:
        frame = self._render_frame(observation)
        # A subclass may return a leaf of the observation, whose spec says what its axes are.
        items = (item for _, item in leaves_with_paths(observation))
        for leaf, item in zip(self._structure.leaves, items, strict=False):
            if item is frame:
                return to_rgb(frame, image_axes(leaf))
        return frame

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._finish()
        self._counter += 1
        self._filming = not self._is_muted
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        self._append_frame(timestep.observation)
        if timestep.last():
            self._finish()
        return timestep

    def _append_frame(self, observation: ValueTree) -> None:
        if self._counter % self._record_every != 0 or not self._filming:
            return
        if self._collects:
            self._frames.append(np.array(self._render_frame(observation)))
        else:
            self._stream(self._shown(observation))

    def _write_frames(self) -> None:
        frames, self._frames = self._frames, []
        for frame in frames:
            self._stream(frame)
        self._publish()

    def _finish(self) -> None:
        self._filming = False
        if self._collects and self._frames:
            try:
                self._write_frames()
            finally:
                self._frames = []
        self._publish()

    def _stream(self, frame: LeafValue) -> None:
        if self._writer is None:
            hidden = partial_name(pathlib.Path(self._path, "video")).with_suffix(f".{self._format}")
            self._writer = VideoWriter(hidden, self._frame_rate)
        try:
            self._writer.write(
                frame if self._figsize is None else fitted(to_rgb(frame), self._figsize)
            )
        except OSError:
            self._writer, self._filming = None, False
            raise

    def _publish(self) -> None:
        writer, self._writer = self._writer, None
        if writer is None:
            return
        writer.close()
        if not writer.path.exists():  # No frame was good.
            return
        if self._to_html:
            writer.path.write_text(as_html(writer.path))
        stem, suffix = (
            f"{self._filename}_{self._counter:04d}",
            "html" if self._to_html else self._format,
        )
        # Another process that shares the folder takes another name.
        for attempt in itertools.count(1):
            path = writer.path.parent / f"{stem}{f'-{attempt}' * (attempt > 1)}.{suffix}"
            if publish_new(writer.path, path):
                self.video_paths.append(path)
                return


class _VideoOptions(TypedDict, total=False):
    path: FilePath
    filename: str
    record_every: int
    observation_key: Any
    format: _Format
    process_path: Callable[[str, str], FilePath] | None
    figsize: float | Sequence[int] | None
    to_html: bool


class MujocoVideoWrapper(VideoWrapper):
    """A `VideoWrapper` that films through a dm_control camera.

    A camera's frame has `height` rows and `width` columns. With `camera_id=None`, every camera is
    shown in a grid. The default `frame_rate` is real time, times `playback_speed`, for one control
    step a frame. Other keywords go to `VideoWrapper`.

    Needs the `control` and `video` extras.

    Specs: unchanged.

    >>> import tempfile
    >>> import envkit
    >>> source = envkit.load("control:cartpole:swingup", time_limit=0.02)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with MujocoVideoWrapper(source, path=folder, record_every=1) as env:
    ...         _ = [env.step([0]) for _ in range(3)]
    >>> len(env.video_paths)
    1
    """

    def __init__(
        self,
        environment: Any,
        *,
        frame_rate: float | None = None,
        camera_id: int | str | None = 0,
        height: int = 240,
        width: int = 320,
        playback_speed: float = 1.0,
        **kwargs: Unpack[_VideoOptions],
    ) -> None:
        if not hasattr(environment, "physics"):
            raise UnsupportedError(
                f"{type(self).__name__}: {environment!r} has no physics. Use VideoWrapper."
            )
        if frame_rate is None:
            speed = real_number(self, "playback_speed", playback_speed, 0.01)
            frame_rate = min(speed / environment.control_timestep(), 1000)
        super().__init__(environment, frame_rate=frame_rate, **kwargs)
        self._height = whole_number(self, "height", height)
        self._width = whole_number(self, "width", width)
        if isinstance(camera_id, int):
            one_of(self, "camera_id", camera_id, range(-1, environment.physics.model.ncam))
        self._camera_id = camera_id

    def _render_frame(self, observation: ValueTree) -> Any:
        # Asked for each time: a composer task has new physics after each reset.
        physics = self._environment.physics
        every = range(physics.model.ncam) or [-1]
        cameras: Any = every if self._camera_id is None else [self._camera_id]
        frames = [physics.render(self._height, self._width, camera_id=item) for item in cameras]
        across = int(np.ceil(np.sqrt(len(frames))))
        frames += [np.zeros_like(frames[0])] * (-len(frames) % across)
        return np.vstack([np.hstack(frames[i : i + across]) for i in range(0, len(frames), across)])
