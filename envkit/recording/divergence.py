"""Replays recorded actions in a live environment, and finds where it departs from the record."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.metadata
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import envkit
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
from envkit.recording.episodes import Episodes, as_whole_episodes
from envkit.recording.layout import Column, Layout
from envkit.recording.minari.resets import as_collected
from envkit.specs.comparison import as_opened
from envkit.specs.structure import path_name


class UnseededError(UnsupportedError):
    """A run differs from its record, but no known seed fixed it."""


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
        recorded = "LAST" if episode["is_last"][step] and not episode._note.get("cut") else "MID"
        if timestep.step_type.name != recorded:
            yield Divergence(episode.path, step, "step_type", (), recorded, timestep.step_type.name)


def _require_same_specs(layout: Layout, environment: Any) -> None:
    found = value_specs(environment)
    lines = specs.diff(as_opened(layout.spec, found), found)
    if lines:
        raise SpecError(
            f"the environment's specs differ from those recorded ({'; '.join(lines)})",
            "Build the stack that was recorded.",
        ).within("find_divergence")


def _require_exact_actions(layout: Layout) -> None:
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
    with _minding_age(episode):
        return from_config(run["config"])


def _minor(version: object) -> tuple[int, ...] | None:
    match = re.match(r"(\d+)\.(\d+)", str(version))
    return tuple(map(int, match.groups())) if match else None


def _changed_packages(versions: dict[str, Any]) -> Iterator[str]:
    for name in sorted(versions.keys() - {"envkit", "python"}):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            if (now := importlib.metadata.version(name)) != versions[name]:
                yield f"{name} {versions[name]} -> {now}"


def _refuse_if_older(episode: Episode, difference: Divergence | Exception) -> None:
    """A minor version may change defaults and draws, which a replay cannot tell from a fault."""
    versions = episode.run.get("versions", {})
    then, now = _minor(versions.get("envkit")), _minor(envkit.__version__)
    if then is None or now is None or then >= now:
        return
    what = str(difference)
    if isinstance(difference, SpecError):  # Its own fix is for a run of this version.
        what = ": ".join(filter(None, (difference.leaf, difference.problem)))
    changed = ", ".join(_changed_packages(versions))
    raise UnsupportedError(
        f"find_divergence: a run in {episode.path.parent} does not replay ({what.rstrip('.')}). "
        f"It was recorded by envkit {versions['envkit']}, and this is {envkit.__version__}: "
        "envkit's own defaults or random draws have changed in between. "
        + (f"These have changed too: {changed}. " if changed else "")
        + f"Replay it with envkit {versions['envkit']}, pass an environment with the old settings "
        "(see Upgrading in CHANGELOG.md), or record it again in a new folder."
    ) from (difference if isinstance(difference, Exception) else None)


@contextlib.contextmanager
def _minding_age(episode: Episode) -> Iterator[None]:
    """For an older run, a config, a spec or an action that is now refused is a difference too."""
    try:
        yield
    except (ValueError, TypeError, UnsupportedError) as error:
        if not isinstance(error, (UnseededError, npz.DamagedEpisodeError)):
            _refuse_if_older(episode, error)
        raise


def find_divergence(
    episodes: Episodes | FilePath, environment: Any = None, *, tolerance: float = 0.0
) -> Divergence | None:
    """Takes the recorded actions again, and returns the first difference, or None.

    A minor version of envkit may change defaults and random draws. If a run from an earlier one
    differs, replay it with the version that recorded it, pass an environment with the old settings,
    or record it again.

    For episodes imported from Minari, each reset gets the seed and options that Minari's collector
    gave it. A Gymnasium source gets the whole seed. Wrappers and other sources get its low 32 bits,
    as does the source of a dataset that was collected through `to_gymnasium`. Options are refused
    if the source is not Gymnasium's. A list of numbers among them arrives as Minari stored it:
    from HDF5, as an array.

    Args:
        episodes: A folder that `EpisodeRecorder` wrote, or what `load_episodes` returned.
        environment: A new environment, seeded as the recorded one was; or a name or a function
            that makes one, which gets each run's seed. By default, each run's stack is rebuilt
            from its config.
        tolerance: How far a float may be from the recorded one.

    Raises:
        UnsupportedError: A run differs, but had no seed, or is from an earlier minor version of
            envkit. The difference then says nothing of the simulator.
    """
    tolerance = real_number("find_divergence", "tolerance", tolerance, 0)
    opened = as_whole_episodes(episodes)
    if not opened._declared:
        raise UnsupportedError(
            f"find_divergence: {opened.directory} has no specs or seeds. Record with envkit."
        )
    _require_exact_actions(opened._known_layout())
    runs = _runs(opened)
    if is_name(environment):
        environment = functools.partial(resolve(environment).build, arguments={})
    is_instance = hasattr(environment, "step") and not isinstance(environment, type)
    if is_instance and len(runs) > 1:
        raise ValueError(
            f"find_divergence: {opened.directory} holds {len(runs)} runs, and each needs a new "
            "environment. Pass a function that makes one."
        )
    for indices in runs:
        with contextlib.ExitStack() as stack:
            live, first = environment, opened[indices[0]]
            if not is_instance:
                seed = first.run.get("seed")
                if environment is None:
                    live = _rebuilt(first)
                else:
                    live = from_factory(environment, "find_divergence", seed, insist=False)
                stack.callback(live.close)
            with _minding_age(first):
                _require_same_specs(opened._known_layout(), live)
                found = next(filter(None, _replay_run(opened, indices, live, tolerance)), None)
            if found is not None:
                if missing := first._note.get("after"):
                    raise UnsupportedError(
                        f"find_divergence: {first.path.name} followed {missing}, which is not "
                        "there, so a difference means nothing. Give every episode of the run."
                    )
                _refuse_if_older(first, found)
                return found
    return None


def _runs(episodes: Episodes) -> list[list[int]]:
    """The indices of each line of episodes that followed one another. A restore forks a line."""
    indices = {path.name: index for index, path in enumerate(episodes.paths)}
    before: list[int | None] = []
    latest: dict[str, int] = {}
    for index, path in enumerate(episodes.paths):
        note = npz.inspect(path, episodes._max_bytes).note
        run = str(note.get("run"))
        before.append(indices.get(str(note["after"])) if "after" in note else latest.get(run))
        latest[run] = index
    lines = [[index] for index in sorted(set(indices.values()).difference(before))]
    for line in lines:
        while (earlier := before[line[-1]]) is not None and len(line) < len(before):
            line.append(earlier)
    return sorted(line[::-1] for line in lines)


def _replay_run(
    episodes: Episodes, indices: list[int], environment: Any, tolerance: float
) -> Iterator[Divergence | None]:
    reseeds = resets = 0
    for episode in map(episodes.__getitem__, indices):
        with contextlib.ExitStack() as stack:
            if "minari" in episode._note:
                stack.enter_context(as_collected(episode, environment))
            elif episode._note.get("reseeds", 0) != reseeds:
                environment.reseed(episode.seed)
                reseeds, resets = episode._note["reseeds"], 0
            # An episode of no steps has no file, but its reset drew from the generator.
            for _ in range(episode._note.get("resets", resets) - resets):
                environment.reset()
            resets = episode._note.get("resets", resets) + 1
            found = next(filter(None, _replay(episode, environment, tolerance)), None)
        if found and (episode._note.get("used") or (episode.seed is None and found.step == 0)):
            cause = "had no seed" if episode.seed is None else "was in use before it was recorded"
            raise UnseededError(
                f"find_divergence: the environment of {episode.path.name} {cause}, so a "
                "difference means nothing. Record a new, seeded environment."
            )
        yield found
