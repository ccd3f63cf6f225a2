"""Streams frames to an mp4 or GIF file through ffmpeg."""

from __future__ import annotations

import base64
import contextlib
import os
import pathlib
import weakref
from typing import Any

from envkit._arguments import one_of, real_number
from envkit._extras import require
from envkit._files import partial_name
from envkit._types import FilePath
from envkit.media.pictures import to_rgb

_ENCODINGS = {
    # H.264 in the form that every player reads, which needs even sides.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -crf 18 -pix_fmt yuv420p -f mp4",
    # A palette for each frame: one for the whole film would hold every frame in memory.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1 -f gif",
}


def ffmpeg() -> str:
    return require("imageio_ffmpeg", "video").get_ffmpeg_exe()


def as_html(video: pathlib.Path) -> str:
    """An element that holds the whole of an mp4 or a GIF, and plays it."""
    data = base64.b64encode(video.read_bytes()).decode()
    if video.suffix == ".gif":
        return f'<img src="data:image/gif;base64,{data}">\n'
    return f'<video controls autoplay muted src="data:video/mp4;base64,{data}"></video>\n'


class VideoWriter:
    """Writes frames to an mp4 or GIF, by the suffix of `path`, keeping none in memory.

    It plays `frame_rate` frames a second. The file appears under its name at `close`, whole. Needs
    the `video` extra.
    """

    def __init__(self, path: FilePath, frame_rate: float = 30) -> None:
        self.path = pathlib.Path(path).expanduser()
        self._target = self.path.resolve()
        one_of(self, "the file's suffix", self.path.suffix.lower(), _ENCODINGS)
        self._frame_rate = real_number(self, "frame_rate", frame_rate, 0.01, 1000)
        self._ffmpeg = ffmpeg()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = partial_name(self._target)
        self._process: Any = None
        self._closed = False

    def write(self, frame: Any) -> None:
        """Adds a grey or RGB `frame`, of the size of the first."""
        if self._closed:
            raise ValueError(f"VideoWriter: {self.path} is closed, or belongs to another process.")
        frame = to_rgb(frame)
        if self._process is None:
            self._start(frame.shape)
        if frame.shape != self._shape:
            raise ValueError(
                f"VideoWriter: expected a frame of shape {self._shape}, got {frame.shape}."
            )
        try:
            self._process.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self.close()
            raise

    def close(self) -> None:
        """Finishes the file. With no frames, there is none."""
        process, self._process, self._closed = self._process, None, True
        if process is None:
            return
        with self._log:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            if process.wait() != 0:
                self._partial.unlink(missing_ok=True)
                self._log.seek(0)
                cause = self._log.read().decode(errors="replace").strip()[-300:]
                raise OSError(f"ffmpeg could not write {self.path}: {cause}")
        self._partial.replace(self._target)

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, shape: tuple[int, ...]) -> None:
        # Here, so that those who film nothing do not pay for the imports.
        import subprocess
        import tempfile

        self._shape = shape
        source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {self._frame_rate} -i -"
        options = f"-loglevel error {source} {_ENCODINGS[self.path.suffix.lower()]}".split()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, so that Ctrl-C leaves it to finish the file.
        self._process = subprocess.Popen(
            [self._ffmpeg, *options, str(self._partial)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
            start_new_session=True,
        )
        _OPEN.add(self)

    def _disown(self) -> None:
        """In a fork: lets go of the pipe, or ffmpeg would wait for this process too."""
        if self._process is not None and not self._process.stdin.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._process.stdin.fileno(), inheritable=False)
            self._process.returncode = 0  # It is not this process's child.
        self._process, self._closed = None, True


_OPEN: weakref.WeakSet[VideoWriter] = weakref.WeakSet()


def _disown_all() -> None:
    for writer in _OPEN:
        writer._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
