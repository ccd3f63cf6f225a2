"""A folder of episodes, opened lazily."""

from __future__ import annotations

import collections
import contextlib
import os
import pathlib
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from envkit._arguments import reads_switches, whole_number
from envkit._types import FilePath
from envkit.recording import npz
from envkit.recording.episode import Episode
from envkit.recording.foreign import other_contents, require_one_episode
from envkit.recording.layout import FLAGS, Form, Layout, plain_layout, read_layout
from envkit.recording.npz import DamagedEpisodeError, UnfitEpisodeError
from envkit.recording.scratch import Budget
from envkit.recording.table import Table
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import copy_spec

_COUNTS = ("time_ns", "resets", "reseeds")
_MEMORY_BYTES = 2**28


class NoEpisodesError(ValueError):
    """A folder has no episode that will do, at least not yet."""


class Entry(NamedTuple):
    """An episode in the index. Entries sort from the oldest."""

    stamp: str
    time_ns: int
    name: str
    length: int
    is_cut: bool


class Episodes(Sequence[Episode]):
    """What `load_episodes` returns: a sequence, oldest first, that reads a file when asked.

    Iteration passes over a file whose data turn out to be damaged; indexing raises.

    `directory`, `strict`, `max_bytes`, `memory_bytes` and `scratch_directory` are as for
    `load_episodes`.

    Attributes:
        directory: The folder.
        damaged: The cause, for each damaged file found so far.
    """

    @reads_switches
    def __init__(
        self,
        directory: pathlib.Path,
        strict: bool,
        max_bytes: int,
        *,
        memory_bytes: int = _MEMORY_BYTES,
        scratch_directory: pathlib.Path | None = None,
    ) -> None:
        self.directory = directory
        self.damaged: dict[pathlib.Path, str] = {}
        self._strict, self._max_bytes = strict, max_bytes
        self._budget = Budget(memory_bytes, scratch_directory)
        self._layout: Layout | None = None
        names = self._listed()
        self._entries = self._indexed(names)
        self._found = None if names or self._declared else other_contents(directory)
        if self._found:
            if self._found.is_certain:
                raise self._no_episodes()
            warnings.warn(str(self._no_episodes()), stacklevel=5)
        # Where each episode's rows begin in the table that all samplers share, and how many it has.
        self._starts, self._rows = {}, 0
        for entry in self._entries:
            self._starts[entry.name], self._rows = self._rows, self._rows + entry.length + 1
        self._table = self._layout and Table(self._layout, self._budget)
        if self._table and not self._table.fits_in_memory(self._rows):
            # Now, so that workers forked later share its file. Only sampling needs it to succeed.
            with contextlib.suppress(OSError):
                self._table.reserve(self._rows)

    @property
    def _declared(self) -> bool:
        return self._layout is not None and self._layout.is_declared

    def _listed(self) -> set[str]:
        return {n for n in os.listdir(self.directory) if n.endswith(".npz") and n[0] != "."}

    def _indexed(self, names: Collection[str]) -> list[Entry]:
        """The entries of these files, less the damaged ones."""
        # After the listing, since a recorder declares its layout before it writes an episode.
        self._layout = self._layout or read_layout(self.directory) or self._plain_layout(names)
        entries = []
        for name in sorted(names):
            path = self.directory / name
            try:
                contents = npz.inspect(path, self._max_bytes)
                if not (self._declared and "format" in contents.note and contents.headers):
                    # Only its flags tell another writer's episode from a chunk of several.
                    contents = self._read(path, ("is_first", "is_last"))[1]
                rows = _row_count(path, contents)
            except DamagedEpisodeError as error:
                self._skip(path, error)
            else:
                time_ns, is_cut = contents.note.get("time_ns", 0), bool(contents.note.get("cut"))
                entries.append(Entry(name.partition("-")[0], time_ns, name, rows - 1, is_cut))
        return sorted(entries)

    def _read(
        self, path: pathlib.Path, only: Collection[str] | None = None
    ) -> tuple[dict[str, Any], npz.Contents]:
        arrays, contents = npz.read(path, self._max_bytes, only)
        rows = _row_count(path, contents)
        try:
            _require_columns(contents, self._layout)
            require_one_episode(path.name, arrays, rows)
        except ValueError as error:
            raise npz.unfit(path, str(error)) from None
        return arrays, contents

    def _no_episodes(self) -> ValueError:
        cause = self._found.cause if self._found else "Record some first."
        if self.damaged:
            path, why = next(iter(self.damaged.items()))
            cause = f"Of its files, {len(self.damaged)} cannot be used, such as {path.name}: {why}."
        return NoEpisodesError(f"{self.directory} holds no episodes. {cause}")

    def _plain_layout(self, names: Collection[str]) -> Layout | None:
        forms: collections.Counter[Form] = collections.Counter()
        for name in sorted(names):
            with contextlib.suppress(DamagedEpisodeError):  # Reported when it is indexed.
                contents = self._read(self.directory / name, ())[1]
                forms[tuple((n, s[1:], d) for n, (s, d) in sorted(contents.headers.items()))] += 1
        return plain_layout(forms) if forms else None

    @property
    def spec(self) -> EnvironmentSpec:
        """The specs recorded. Those of a plain Dreamer folder come from its arrays, unbounded."""
        return copy_spec(self._known_layout().spec)

    def _known_layout(self) -> Layout:
        if self._layout is None:
            raise self._no_episodes()
        return self._layout

    @property
    def lengths(self) -> list[int]:
        """Each episode's number of steps, from the index alone."""
        return [entry.length for entry in self._entries]

    @property
    def paths(self) -> list[pathlib.Path]:
        """Each episode's file."""
        return [self.directory / entry.name for entry in self._entries]

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> Episodes: ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = object.__new__(type(self))
            part.__dict__.update(self.__dict__, _entries=self._entries[index])
            return part
        path = self.directory / self._entries[index].name
        arrays, contents = self._read(path)
        if (rows := _row_count(path, contents)) != self._entries[index].length + 1:
            raise npz.unfit(path, "it has changed since it was opened", "Open the folder again.")
        if not self._declared:
            _complete(arrays, rows)
        return Episode(arrays, self._known_layout(), path, contents.note)

    def __iter__(self) -> Iterator[Episode]:
        for index in range(len(self)):
            episode = try_episode(self, index)
            if episode is not None:
                yield episode

    def __repr__(self) -> str:
        return f"<Episodes: {len(self)} in {self.directory}>"

    def _skip(self, path: pathlib.Path, error: DamagedEpisodeError) -> None:
        if self._strict or isinstance(error, UnfitEpisodeError):
            raise error
        if path not in self.damaged:
            self.damaged[path] = str(error).removeprefix(f"{path}: ")
            warnings.warn(f"Skipping {error}", stacklevel=4)


def _row_count(path: pathlib.Path, contents: npz.Contents) -> int:
    counts = {shape[0] if shape else 0 for shape, _ in contents.headers.values()}
    if len(counts) != 1 or min(counts) < 1:
        raise npz.unfit(path, f"its arrays have {sorted(counts)} rows; expected one number")
    if not all(type(contents.note.get(key, 0)) is int for key in _COUNTS):
        raise npz.unfit(path, "its note is not one that envkit wrote")
    return counts.pop()


def _require_columns(contents: npz.Contents, layout: Layout | None) -> None:
    """Refuses arrays that are not those of an episode, or not those of the layout's."""
    headers, is_declared = contents.headers, layout is not None and layout.is_declared
    for name in FLAGS if is_declared else ("action", "reward"):
        if name not in headers:
            found = f"{', '.join(headers):.200}"
            raise ValueError(f"it has no array {name!r}, as an episode must, only {found}")
    for name in headers.keys() & FLAGS:
        if len(headers[name][0]) != 1 or headers[name][1].kind not in "biuf":
            raise ValueError(f"{name!r} is not one flag a row")
    for column in layout.columns if layout else ():
        if column.name not in headers:
            if column.name == "discount" and not is_declared:
                continue
            raise ValueError(f"it has no array {column.name!r}")
        shape, dtype = headers[column.name]
        if column.dtype.hasobject:
            fits = dtype.kind in "US"
        else:  # A plain folder may have been written at more than one precision.
            fits = dtype == column.dtype or (not is_declared and np.can_cast(dtype, column.dtype))
        if shape[1:] != column.leaf.shape or not fits:
            raise ValueError(
                f"{column.name!r} has rows of {dtype} {shape[1:]}, and the folder's have "
                f"{column.dtype} {column.leaf.shape}"
            )


def _complete(arrays: dict[str, Any], rows: int) -> None:
    """Gives a file of either Dreamer version the arrays that only the other has."""
    first, last = np.zeros(rows, bool), np.zeros(rows, bool)
    first[0] = last[-1] = True
    arrays.setdefault("is_first", first)
    arrays.setdefault("is_last", last)
    if "is_terminal" not in arrays:
        arrays["is_terminal"] = last & (not np.any(arrays.get("discount", [1])[-1]))
    if "discount" not in arrays and not any(name.startswith("discount/") for name in arrays):
        arrays["discount"] = (arrays["is_terminal"] == 0).astype(np.float32)


@reads_switches
def load_episodes(
    directory: FilePath,
    *,
    strict: bool = False,
    max_bytes: int = 2**31,
    memory_bytes: int = _MEMORY_BYTES,
    scratch_directory: FilePath | None = None,
) -> Episodes:
    """Opens a folder that envkit, or Dreamer version 1 or 2, has written. No values are read yet.

    A relative path is resolved at once. In a folder of Dreamer's, the observation is the keys that
    all files share.

    Only a damaged file is ever skipped. A sound one is an error if its arrays differ from the
    folder's, or if it is not one episode, as a DreamerV3 chunk may not be. `find_divergence`,
    `export_minari` and `envkit episodes` speak for a whole folder, so they fail on a damaged file
    too.

    An RLDS, Dopamine, LeRobot or Minari dataset gets an error that says which kind it is. A folder
    that has episodes only in its subfolders, or has only other data files, opens as empty with a
    warning, since a recorder may be about to fill it.

    All samplers of the result, and of its slices, share one memory budget and one scratch file. So
    do workers that are forked after this call. A sampler that is given a folder has its own, in
    each process. Text, and the episode being decompressed, are in memory on top of the budget.
    Mapped pages count in a process's resident size, but the system takes them back when it needs
    to.

    Args:
        directory: The folder.
        strict: Raises `DamagedEpisodeError` for a damaged file, in place of a warning.
        max_bytes: A file whose arrays would take more memory than this is an error, and none of
            them is allocated.
        memory_bytes: How much unpacked data sampling keeps in memory. More goes to a mapped
            file, which has no name and ends with the process.
        scratch_directory: Where that file is. By default `TMPDIR` if it is set, or else
            `/var/tmp`, since `/tmp` is often memory.
    """
    name = "load_episodes"
    return Episodes(
        _folder(directory),
        strict,
        whole_number(name, "max_bytes", max_bytes),
        memory_bytes=whole_number(name, "memory_bytes", memory_bytes, 0),
        scratch_directory=None if scratch_directory is None else _folder(scratch_directory),
    )


def _folder(directory: FilePath) -> pathlib.Path:
    path = pathlib.Path(directory).expanduser()
    if not path.is_dir():
        hint = " That is a file: give a folder." if path.exists() else ""
        raise FileNotFoundError(f"There is no folder {path}.{hint}")
    return path if path.is_absolute() else path.resolve()


def budget_of(episodes: Episodes) -> Budget:
    return episodes._budget


def try_episode(episodes: Episodes, index: int) -> Episode | None:
    """The episode, or None if it is damaged and that is allowed."""
    try:
        return episodes[index]
    except DamagedEpisodeError as error:
        episodes._skip(episodes.directory / episodes._entries[index].name, error)
        return None


def as_episodes(source: Episodes | FilePath) -> Episodes:
    """Opens `source` if it is a folder, and refuses one with no episodes."""
    episodes = source if isinstance(source, Episodes) else load_episodes(source)
    if not episodes:
        raise episodes._no_episodes()
    return episodes


def as_whole_episodes(source: Episodes | FilePath) -> Episodes:
    """For whatever vouches for a whole folder: any damaged file is an error, now or when read."""
    episodes = as_episodes(
        source if isinstance(source, Episodes) else load_episodes(source, strict=True)
    )[:]
    for path, cause in episodes.damaged.items():
        raise DamagedEpisodeError(f"{path}: {cause}")
    episodes._strict = True
    return episodes
