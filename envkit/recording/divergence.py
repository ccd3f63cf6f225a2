"""Replays recorded actions in a live environment, and finds where it departs from the record."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from envkit import specs
from envkit._arguments import real_number
from envkit._types import FilePath
from envkit.bridges.adopting import from_factory
from envkit.core.stack import value_specs
from envkit.errors import SpecError, UnsupportedError
from envkit.names.loading import from_config
from envkit.names.resolver import is_name, resolve
from envkit.recording import npz
from envkit.recording.episode import Episode, values_by_row
from envkit.recording.episodes import Episodes, as_episodes
from envkit.recording.layout import Column, Layout
from envkit.specs.comparison import as_opened
from envkit.specs.structure import path_name


@dataclasses.dataclass(frozen=True)
class Divergence:
    """The first difference from a record.

    Attributes:
        path: The episode's file.
        step: The row: 0 for the first observation.
        leaf: Such as `observation/position`, `reward` or `step_type`.
        index: The first element that differs.
        recorded: That element in the file.
        live: That element now.
    """

    path: pathlib.Path
    step: int
    leaf: str
    index: tuple[int, ...]
    recorded: Any
    live: Any

    def __str__(self) -> str:
        element = str(list(self.index)) if self.index else ""
        return (
            f"{self.path.name}, step {self.step}, {self.leaf}{element}: "
            f"recorded {self.recorded!r}, got {self.live!r}"
        )


def first_difference(
    episode: Episode, step: int, field: str, value: Any, tolerance: float = 0.0
) -> Divergence | None:
    """Compares a live value, at the recorded precision, with a row."""
    layout = episode._layout
    leaves = layout.structures[field].flatten(value)
    for column, leaf in zip(layout.by_field[field], leaves, strict=True):
        recorded = episode[column.name][step, ...]
        live = _as_stored(column, leaf)
        same = recorded == live
        if column.dtype.kind == "f":
            same = np.isclose(live, recorded, 0, tolerance, equal_nan=True)
        if not np.all(same):
            index = tuple(map(int, np.argwhere(~same)[0])) if recorded.shape else ()
            name = path_name((field, *column.path))
            return Divergence(
                episode.path, step, name, index, recorded.item(index), live.item(index)
            )
    return None


def _as_stored(column: Column, leaf: Any) -> Any:
    if column.dtype.kind == "O":
        return np.asarray(leaf, object).astype(column.leaf.string_type)
    with np.errstate(over="ignore"):
        return np.asarray(leaf, column.dtype if column.dtype.kind == "f" else None)


def _replay(episode: Episode, environment: Any, tolerance: float) -> Iterator[Divergence | None]:
    yield first_difference(episode, 0, "observation", environment.reset().observation, tolerance)
    for step, action in enumerate(values_by_row(episode, "action")[1:], 1):
        timestep = environment.step(action)
        for field in ("observation", "reward", "discount"):
            yield first_difference(episode, step, field, getattr(timestep, field), tolerance)
        recorded = "LAST" if episode["is_last"][step] else "MID"
        if timestep.step_type.name != recorded:
            yield Divergence(episode.path, step, "step_type", (), recorded, timestep.step_type.name)


def _require_replayable(layout: Layout, environment: Any) -> None:
    found = value_specs(environment)
    lines = specs.diff(as_opened(layout.spec, found), found)
    if lines:
        raise SpecError(
            f"the environment's specs differ from those recorded ({'; '.join(lines)})",
            "Build the stack that was recorded.",
        ).within("find_divergence")
    for column in layout.by_field["action"]:
        if column.dtype != column.leaf.dtype and column.dtype.kind == "f":
            raise SpecError(
                f"was rounded to {column.dtype}, so the actions taken are not known",
                "Record without `precision`.",
                column.path,
            ).within("find_divergence", "action")


def _rebuilt(episode: Episode) -> Any:
    run = episode.run
    if run.get("config") is None:
        cause = run.get("config_error", "it has no notes of its run")
        raise UnsupportedError(
            f"find_divergence: {episode.path.name} has no config ({cause}). Pass the environment."
        )
    return from_config(run["config"])


def find_divergence(
    episodes: Episodes | FilePath, environment: Any = None, *, tolerance: float = 0.0
) -> Divergence | None:
    """Takes the recorded actions again, and returns the first difference, or None.

    Args:
        episodes: A folder that `EpisodeRecorder` wrote, or what `load_episodes` returned.
        environment: A new environment, seeded as the recorded one was; or a name or a function
            that makes one, which gets each run's seed. By default, each run's stack is rebuilt
            from its config.
        tolerance: How far a float may be from the recorded one.
    """
    tolerance = real_number("find_divergence", "tolerance", tolerance, 0)
    opened = as_episodes(episodes)
    if not opened._declared:
        raise UnsupportedError(
            f"find_divergence: {opened.directory} has no specs or seeds. Record with envkit."
        )
    runs: dict[object, list[int]] = {}
    for index, path in enumerate(opened.paths):
        note = npz.inspect(path, opened._max_bytes).note
        runs.setdefault(str(note.get("run")), []).append(index)
    if is_name(environment):
        environment = functools.partial(resolve(environment).build, arguments={})
    is_instance = hasattr(environment, "step") and not isinstance(environment, type)
    if is_instance and len(runs) > 1:
        raise ValueError(
            f"find_divergence: {opened.directory} holds {len(runs)} runs, and each needs a new "
            "environment. Pass a function that makes one."
        )
    for indices in runs.values():
        with contextlib.ExitStack() as stack:
            live, first = environment, opened[indices[0]]
            if not is_instance:
                seed = first.run.get("seed")
                if environment is None:
                    live = _rebuilt(first)
                else:
                    live = from_factory(environment, "find_divergence", seed, insist=False)
                stack.callback(live.close)
            _require_replayable(opened._known_layout(), live)
            found = next(filter(None, _replay_run(opened, indices, live, tolerance)), None)
            if found is not None:
                return found
    return None


def _replay_run(
    episodes: Episodes, indices: list[int], environment: Any, tolerance: float
) -> Iterator[Divergence | None]:
    reseeds = resets = 0
    for episode in map(episodes.__getitem__, indices):
        if episode._note.get("reseeds", 0) != reseeds:
            environment.reseed(episode.seed)
            reseeds, resets = episode._note["reseeds"], 0
        # An episode of no steps has no file, but its reset drew from the generator.
        for _ in range(episode._note.get("resets", resets) - resets):
            environment.reset()
        resets = episode._note.get("resets", resets) + 1
        found = next(filter(None, _replay(episode, environment, tolerance)), None)
        if found and (episode._note.get("used") or (episode.seed is None and found.step == 0)):
            cause = "had no seed" if episode.seed is None else "was in use before it was recorded"
            raise UnsupportedError(
                f"find_divergence: the environment of {episode.path.name} {cause}, so a "
                "difference means nothing. Record a new, seeded environment."
            )
        yield found
