"""Finds the Gymnasium task that gives exactly what some episodes hold, for Minari to recover."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from typing import Any

from envkit.names.loading import from_config
from envkit.recording import npz
from envkit.recording.divergence import UnseededError, find_divergence
from envkit.recording.episodes import Episodes

# They change no value, no ending and no start.
_WATCHERS = ("EpisodeStatisticsWrapper", "ValidatingWrapper")


def _task(run: dict[str, Any]) -> Any:
    """The config of the bare task, or the JSON that Minari had; None if the stack is more."""
    if "minari" in run:
        return run["minari"].get("env_spec")
    config = run.get("config") or {}
    name, arguments = config.get("environment", ""), config.get("kwargs", {})
    is_bare = all(entry["name"] in _WATCHERS for entry in config.get("wrappers", ()))
    # Gymnasium's record has no place for the options of a reset.
    if name.startswith("gym:") and is_bare and arguments.get("options") is None:
        return {"environment": name, "kwargs": arguments}
    return None


def _record(task: dict[str, Any], spaces: tuple[Any, Any]) -> str | None:
    with from_config(task) as environment:
        source = environment.environment
        if spaces != (source.observation_space, source.action_space):
            return None
        arguments = dict(source.spec.kwargs)
        if "render_mode" not in task["kwargs"] and arguments.get("render_mode") == "rgb_array":
            del arguments["render_mode"]  # The suite's choice.
        return dataclasses.replace(source.spec, kwargs=arguments).to_json()


def task_record(episodes: Episodes, spaces: tuple[Any, Any]) -> str | None:
    """Gymnasium's `EnvSpec` as JSON, if every run was of that one task and of these spaces."""
    if any(column.dtype != column.leaf.dtype for column in episodes._known_layout().columns):
        return None
    firsts: dict[str, int] = {}
    for index, path in enumerate(episodes.paths):
        firsts.setdefault(str(npz.inspect(path, episodes._max_bytes).note.get("run")), index)
    try:
        task, *others = [_task(episodes[index].run) for index in firsts.values()] or [None]
        if any(other != task for other in others):
            return None
        if not isinstance(task, dict):
            return task
        record = _record(task, spaces)
        # A config does not know of edits by hand, or of another version of the simulator.
        for index in firsts.values() if record else ():
            with contextlib.suppress(UnseededError):  # With no seed, a replay tells nothing.
                if (found := find_divergence(episodes[index : index + 1])) is not None:
                    raise ValueError(f"the task does not repeat them: {found}")
    except Exception as error:  # The episodes are exported even where their simulator is missing.
        warnings.warn(
            f"export_minari: the dataset cannot recover the episodes' environment ({error}). "
            "To name one yourself, pass env=.",
            stacklevel=3,
        )
        return None
    return record
