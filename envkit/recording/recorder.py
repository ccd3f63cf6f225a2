"""Writes each episode to a file."""

from __future__ import annotations

import collections
import os
import pathlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env.specs import Array

from envkit._arguments import one_of, optional_seed, reads_switches
from envkit._types import FilePath, LeafValue, Precision, SpecTree, TimeStep, ValueTree
from envkit.core.episode import Notice, is_refusal
from envkit.core.stack import info_entry, value_specs
from envkit.core.writing import WritingWrapper
from envkit.errors import SpecError, blaming
from envkit.recording import npz
from envkit.recording.draft import Draft
from envkit.recording.episode import Episode
from envkit.recording.layout import FIELDS, Column, Layout, claim_folder
from envkit.recording.runs import describe_run, seeding, write_run
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.structure import copy_spec, leaves_with_paths, map_leaves
from envkit.specs.timesteps import LAST


def _cell_function(column: Column) -> Callable[[LeafValue], Any]:
    """Gives a leaf's value in the column's dtype, as `Draft.add` wants it, or refuses."""
    reader, narrow = (LeafReader(column.leaf, column.path, d) for d in (None, column.dtype))
    read = reader.read if column.leaf.shape else reader.read_reward

    def exact(value: LeafValue) -> bytes:
        return read(value).tobytes()

    def narrowed(value: LeafValue) -> bytes:
        array = np.asarray(read(value))
        try:
            narrow.check_fit(array)
        except SpecError as error:
            raise reader.error(error.problem, "Record at a higher precision.") from None
        return array.astype(column.dtype).tobytes()

    def text(value: LeafValue) -> list[LeafValue]:
        given = read(value)
        if (array := given.astype(column.leaf.string_type)).tolist() != given.tolist():
            raise reader.error("a string ends in NUL, which npz drops", "Strip it.")
        return [array]

    return text if column.dtype.hasobject else exact if column.dtype == reader.dtype else narrowed


def _filled(spec: SpecTree, number: int) -> ValueTree:
    def fill(_: object, leaf: Any) -> ValueTree:
        blank = leaf.string_type() if leaf.dtype == object else number
        return np.full(leaf.shape, blank, leaf.dtype)

    return map_leaves(fill, spec)


class EpisodeRecorder(WritingWrapper):
    """Writes each episode to `directory` as a Dreamer-compatible npz. See docs/recording.md.

    If a write fails, the error is raised and the episode kept: `flush`, the next reset and `close`
    try again. Several recorders, in any processes, may share a folder if their specs, info keys
    and precision agree.

    A finished episode is synced to disk before its LAST is returned. One that a step limit above
    the recorder ends is stored as a truncation.

    Specs: unchanged.

    >>> import tempfile
    >>> import envkit
    >>> from envkit.testing import fakes
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with EpisodeRecorder(fakes.CountingEnvironment(3), folder) as env:
    ...         _ = [env.step(0) for _ in range(4)]
    ...     envkit.recording.load_episodes(folder)[0].reward.tolist()
    [0.0, 1.0, 2.0, 3.0]

    Args:
        environment: The environment to wrap.
        directory: The folder, which is made if need be.
        callbacks: Each is called with every finished `Episode`, once it is on disk.
        precision: 16, 32 or 64 narrows wider floats and integers to that many bits; a value that
            would overflow is an error. By default, values keep their specs' dtypes.
        info_keys: Info entries to store. A list means float64 scalars, NaN on a step that lacks
            them; a mapping gives each key's spec, and every step must have them. Row 0 is 0
            where the reset gives no entry.
        keep_interrupted: Whether to write, marked, an episode cut short by `reset`, `restore`,
            `close`, an error or the program's exit.
        seed: Only noted in the files, for an environment that `envkit.load` did not seed.
    """

    _keeps_values = True
    # A snapshot holds the rows of the episode under way, and its place in the run.
    _unsaved = {"directory", "callbacks", "_callbacks", "_cells", "_layout", "_run", "_ended"}

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        directory: FilePath,
        *,
        callbacks: Iterable[Callable[[Episode], Any]] = (),
        precision: Precision | None = None,
        info_keys: Mapping[str, Any] | Iterable[str] = (),
        keep_interrupted: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        self._callbacks = [callbacks] if callable(callbacks) else list(callbacks)
        self._keep_interrupted = keep_interrupted
        self._info_is_optional = not isinstance(info_keys, Mapping)
        if not isinstance(info_keys, Mapping):
            names = [info_keys] if isinstance(info_keys, str) else info_keys
            info_keys = {key: Array((), np.float64, key) for key in names}
        one_of(self, "precision", precision, (None, 16, 32, 64))
        spec = value_specs(self._environment)
        with blaming(self):
            self._layout = layout = Layout(spec, copy_spec(dict(info_keys)), precision)
        self._cells = {field: [*map(_cell_function, layout.by_field[field])] for field in FIELDS}
        self._copy_action = Reader(spec.actions, self, "action", copy=True).read
        self._first_row = (
            _filled(spec.actions, 0),
            _filled(spec.rewards, 0),
            _filled(spec.discounts, 1),
        )
        self._first_info = _filled(layout.info, 0)
        self._unseen = set(layout.info)

        self.directory = pathlib.Path(directory).expanduser().resolve()
        run = describe_run(self._environment, optional_seed(self, seed))
        claim_folder(self.directory, layout)
        self._run = write_run(self.directory, run)
        self._seeding = seeding(self._environment, run["seed"])
        self._draft: Draft | None = None
        # The episodes that have ended, and are not on disk yet.
        self._ended: collections.deque[Draft] = collections.deque()

    def flush(self) -> None:
        """Writes the episodes that an earlier error or a restore left unwritten, if any."""
        while self._ended:
            # In a fork, what the parent has recorded is the parent's to write.
            if (draft := self._ended[0]).writer == os.getpid():
                episode = draft.episode(self.directory, self._run)
                if not episode.path.exists():
                    npz.write(episode.path, episode, episode._note)
                if episode.ending != "interrupted":
                    self._call_back(draft, episode)
            self._ended.popleft()

    def _call_back(self, draft: Draft, episode: Episode) -> None:
        if draft.called < len(self._callbacks):
            draft.called += 1
            try:
                self._callbacks[draft.called - 1](episode)
            finally:  # One callback's error does not skip the rest.
                self._call_back(draft, episode)

    def _finish(self) -> None:
        """Ends the episode at its last whole row. It cannot go on with one missing."""
        self._reset_next_step = True
        self._write_episode()

    def _on_notice(self, notice: Notice) -> None:
        if notice == "cut" and self._draft is not None:
            self._draft.cut()
        super()._on_notice(notice)

    def _set_state(self, state: Any) -> None:
        self._queue_episode()  # Not written yet, since an error now would leave half a restore.
        super()._set_state(state)
        if self._draft is not None:
            self._draft.writer = os.getpid()
        self._take_charge()

    def _survives(self, error: BaseException, answered: bool) -> bool:
        if super()._survives(error, answered) and is_refusal(error):
            return True
        # The source may have moved on unseen, so the layers outside must start again too.
        self._answered()
        if self._draft is not None or not isinstance(error, Exception):
            self._write_episode()
        return False

    def _on_reseed(self, seed: int) -> None:
        reseeds = self._seeding["reseeds"] + 1
        self._seeding |= {"seed": seed, "reseeds": reseeds, "resets": 0, "used": False}

    def _reset_source(self) -> TimeStep:
        self._write_episode()
        return self._environment.reset()

    def _step_source(self, action: ValueTree) -> TimeStep:
        # The environment gets exactly what is stored, so that a replay is exact.
        action = self._copy_action(action, ())
        self._action = self._cells_of("action", action)
        return self._environment.step(action)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._write_episode()
        self._draft = Draft(self._layout, dict(self._seeding))
        self._seeding["resets"] += 1
        action, reward, discount = self._first_row
        self._action = self._cells_of("action", action)
        given = self.get_info() if self._first_info else {}
        info = {key: given.get(key, zero) for key, zero in self._first_info.items()}
        self._add_row(timestep.observation, reward, discount, info, None)
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        terminated = None
        if is_last := timestep.step_type == LAST:
            terminated = not any(np.any(leaf) for _, leaf in leaves_with_paths(timestep.discount))
        info = self._info() if self._first_info else None
        self._add_row(timestep.observation, timestep.reward, timestep.discount, info, terminated)
        if is_last:
            self._write_episode()
            self._warn_of_unseen()
        return timestep

    def _info(self) -> dict[str, Any]:
        if not self._info_is_optional:
            return {key: info_entry(self, key) for key in self._first_info}
        given = self.get_info()
        self._unseen.difference_update(given)
        return {key: given.get(key, np.nan) for key in self._first_info}

    def _cells_of(self, field: str, value: ValueTree) -> list[Any]:
        try:
            structure, cells = self._layout.structures[field], self._cells[field]
            if structure.is_leaf:
                return [cells[0](value)]
            return [cell(leaf) for cell, leaf in zip(cells, structure.flatten(value), strict=True)]
        except SpecError as error:
            error.within(self, field)
            raise

    def _add_row(
        self,
        observation: ValueTree,
        reward: ValueTree,
        discount: ValueTree,
        info: Any,
        terminated: bool | None,
    ) -> None:
        row = self._cells_of("observation", observation) + self._action
        row += self._cells_of("reward", reward) + self._cells_of("discount", discount)
        assert self._draft is not None
        self._draft.add(row + self._cells_of("info", info) if info else row, terminated)

    def _write_episode(self) -> None:
        """Writes the rows so far."""
        self._queue_episode()
        self.flush()

    def _queue_episode(self) -> None:
        """Ends the episode under way, and queues it if it is to be kept."""
        if (draft := self._draft) is not None and draft not in self._ended:
            count, terminated = draft.progress
            is_wanted = terminated is not None or self._keep_interrupted
            if count > 1 and is_wanted and not self._is_muted:
                self._seeding["after"] = draft.episode(self.directory, self._run).path.name
                self._ended.append(draft)
        self._draft = None

    def _warn_of_unseen(self) -> None:
        if self._unseen and self._info_is_optional:
            keys, self._unseen = sorted(self._unseen), set()
            warnings.warn(
                f"EpisodeRecorder: no step's info had {keys}; NaN is stored.", stacklevel=4
            )


def write_unfinished(recorder: EpisodeRecorder) -> None:
    """Writes the episode under way as interrupted, and unlike `close`, leaves the stack open."""
    recorder._finish()
