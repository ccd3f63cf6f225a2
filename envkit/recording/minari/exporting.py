"""Exports recorded episodes to Minari, losslessly."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._extras import require
from envkit._types import FilePath, SpecTree, ValueTree
from envkit.errors import SpecError, UnsupportedError, brief_error
from envkit.recording.episode import Episode
from envkit.recording.episodes import Episodes, as_whole_episodes
from envkit.recording.minari.importing import HAS, put_leaf
from envkit.recording.minari.metadata import metadata_of
from envkit.recording.minari.task import task_record
from envkit.specs.bounds import bounds, is_numeric
from envkit.specs.conversions.to_spaces import to_space
from envkit.specs.structure import Path, is_namedtuple, leaves_with_paths, map_leaves, path_name


def _convert(
    spec: SpecTree, value: ValueTree, leaf: Callable[[Any, Any], Any], path: Path = ()
) -> Any:
    """`value` in the containers that Minari has, without the leaves that hold nothing."""
    if isinstance(spec, Array):
        if 0 in spec.shape:
            return None
        if not is_numeric(spec) and (spec.shape or spec.string_type is not str):
            raise SpecError("Minari has no space for it", "Record without this leaf.", path)
        return leaf(spec, value)
    if is_namedtuple(spec):
        spec, value = spec._asdict(), value._asdict()
    keys = list(spec) if isinstance(spec, Mapping) else range(len(spec))
    parts = {key: _convert(spec[key], value[key], leaf, (*path, key)) for key in keys}
    parts = {key: part for key, part in parts.items() if part is not None}
    if not isinstance(spec, Mapping):
        return tuple(parts.values()) or None
    # HDF5 reads "/" as a folder.
    renamed = {str(key).replace("/", "."): part for key, part in parts.items()}
    if len(renamed) != len(parts):
        raise SpecError("two keys are the same once '/' is '.'", "Rename one of them.", path)
    return renamed or None


def _space(spec: SpecTree) -> Any:
    from gymnasium import spaces

    serialize = require("minari.serialization", "minari").serialize_space

    def leaf_space(leaf: Any, _: Any) -> Any:
        try:
            serialize(space := to_space(leaf))
        except NotImplementedError:  # An early Minari lacks MultiBinary and MultiDiscrete.
            return spaces.Box(*bounds(leaf), leaf.shape, leaf.dtype)
        return space

    def nest(node: Any) -> Any:
        if isinstance(node, dict):
            # Gymnasium would sort a dict's keys, and their order decides how a value is flattened.
            return spaces.Dict([(key, nest(part)) for key, part in node.items()])
        return spaces.Tuple(map(nest, node)) if isinstance(node, tuple) else node

    converted = _convert(spec, spec, leaf_space)
    if converted is None:
        raise SpecError("Minari needs observations and actions with elements", "Record some.")
    return nest(converted)


def _rows(spec: SpecTree, value: ValueTree, first: int) -> Any:
    def rows(leaf: Any, array: Any) -> Any:
        if not len(array):
            return None
        return array[first:] if is_numeric(leaf) else array[first:].tolist()

    return _convert(spec, value, rows)


def _infos(episode: Episode) -> dict[str, Any]:
    """Its info, without the rows that an import filled in."""
    info = dict(episode.info)
    has = dict(leaves_with_paths(info.pop(HAS[0], {}).get(HAS[1], {})))
    spec = {key: episode._layout.info[key] for key in info}
    kept = map_leaves(lambda path, rows: rows[has.get(path, slice(None))], info)
    return _rows(spec, kept, 0) or {}


def _with_flat_lists(infos: Any) -> Any:
    """Minari's Arrow format cannot read an array of one axis back, but it can a list."""
    if isinstance(infos, Mapping):
        return {key: _with_flat_lists(item) for key, item in infos.items()}
    return list(infos) if isinstance(infos, np.ndarray) and infos.ndim == 1 else infos


def _buffer(episode: Episode, buffer_class: Any) -> Any:
    spec = episode._layout.spec
    terminal = episode["is_terminal"][1:].astype(bool)
    infos = _infos(episode)
    at_end = np.arange(episode.length + 1) == episode.length
    # What Minari has no field for.
    infos["envkit"] = {
        "discount": _rows(spec.discounts, episode.with_spec_dtypes("discount"), 0),
        "interrupted": at_end & (episode.ending == "interrupted"),
    }
    is_seeded = episode._note.get("resets") == 0
    imported = metadata_of(episode)
    for path, rows in imported.infos.items():
        put_leaf(infos, path, rows)
    return buffer_class(
        options=imported.options,
        seed=episode.seed if is_seeded else None,
        observations=_rows(spec.observations, episode.with_spec_dtypes("observation"), 0),
        actions=_rows(spec.actions, episode.with_spec_dtypes("action"), 1),
        rewards=episode.with_spec_dtypes("reward")[1:],
        terminations=terminal,
        truncations=at_end[1:] & (~terminal | imported.is_truncated),
        infos=_with_flat_lists(infos),
    )


def _store(storage: Any, episodes: Episodes, buffer_class: Any) -> None:
    """In one call, since each makes Minari measure the whole dataset."""
    given: Episode | None = None

    def buffers() -> Iterator[Any]:
        nonlocal given
        for episode in episodes:
            if episode.length:
                buffer, given = _buffer(episode, buffer_class), episode
                yield buffer
                given = None

    try:
        storage.update_episodes(buffers())
    except (TypeError, ValueError, OSError) as error:
        if given is None or getattr(error, "errno", None):  # Ours, or the system's.
            raise
        raise UnsupportedError(
            f"export_minari: Minari cannot store {given.path.name}: {brief_error(error)}. Its "
            "default format, HDF5, holds no None, no text in a grid, and no reset option of over "
            '64 KiB. For those, install pyarrow and pass data_format="arrow".'
        ) from error


def _refuse_jpeg(fields: Mapping[str, SpecTree]) -> None:
    """Minari 0.5.3 takes any array of bytes for an image, even a vector, and has no switch."""
    for path, leaf in leaves_with_paths(fields):
        if leaf.dtype == np.uint8 and leaf.shape and 0 not in leaf.shape:
            raise UnsupportedError(
                f"export_minari: {path_name(path)}: minari 0.5.3 stores uint8 arrays as lossy "
                'JPEG. Run: pip install --upgrade "minari!=0.5.3", which gives 0.5.4 or later, or '
                "0.5.2 on Python 3.10."
            )


def export_minari(episodes: Episodes | FilePath, dataset_id: str, **metadata: Any) -> Any:
    """Writes a dataset that `minari.load_dataset(dataset_id)` opens, and returns it.

    Images are not compressed lossily. A `/` in a key becomes `.`, a namedtuple a dict, and a leaf
    with no elements is left out. Discounts and the mark of an interrupted episode are under
    `infos["envkit"]`. Needs the `minari` extra.

    Spaces are those of `specs.to_space`, with keys in the specs' order. One that an early Minari
    cannot store, such as `MultiBinary`, becomes a `Box`. Minari 0.5.3 has only JPEG for uint8
    arrays, so with that version they are refused.

    The dataset's `recover_environment()` works only if all of these hold:

    - Every run recorded the same `gym:` task, with the same arguments and no reset `options`.
    - The task had no wrapper but `EpisodeStatisticsWrapper` or `ValidatingWrapper`.
    - `precision` narrowed nothing, and the export left the spaces as they were.
    - The first episode of each seeded run replays exactly. If it does not, you get a warning. This
      catches a simulator that you had edited by hand, unless you did so after that episode.

    Args:
        episodes: A folder, or what `load_episodes` returned.
        dataset_id: Such as `walker/random-v0`.
        **metadata: For Minari: `author`, `description`, `algorithm_name` and so on.
    """
    minari = require("minari", "minari")
    require("h5py", "minari")
    if not re.fullmatch(r"([-\w]+/)*[-\w]+-v\d+", str(dataset_id)):
        raise ValueError(
            f"export_minari: expected an id such as 'walker/random-v0', got {dataset_id!r}."
        )
    opened = as_whole_episodes(episodes)
    spec = opened.spec
    try:
        if not isinstance(spec.rewards, Array):
            raise SpecError("Minari has no nested rewards", "Record them as one array.")
        infos = (column.path for column in opened._known_layout().by_field["info"])
        if any(path[0] == "envkit" and path[:2] != HAS for path in infos):
            raise SpecError("the info key 'envkit' is reserved", "Record it under another.")
        observation_space, action_space = _space(spec.observations), _space(spec.actions)
    except SpecError as error:
        error.within("export_minari")
        raise
    if minari.__version__ == "0.5.3":
        _refuse_jpeg({**spec._asdict(), "info": opened._known_layout().info})
    is_named = metadata.get("env") is not None
    task = None if is_named else task_record(opened, (observation_space, action_space))
    lossless = {"jpeg_encoding": False}
    has_switch = "jpeg_encoding" in inspect.signature(minari.create_dataset_from_buffers).parameters
    buffer_class = require("minari.data_collector", "minari").EpisodeBuffer
    with warnings.catch_warnings():
        # Minari warns of every optional field that is left out.
        warnings.filterwarnings("ignore", category=UserWarning, module="minari")
        dataset = minari.create_dataset_from_buffers(
            dataset_id,
            [],
            observation_space=observation_space,
            action_space=action_space,
            **(lossless if has_switch else {}),
            **metadata,
        )
    try:
        if not has_switch:
            # A later Minari takes images for JPEG unless it is told otherwise.
            dataset.storage.update_metadata(lossless)
        if task is not None:
            dataset.storage.update_metadata({"env_spec": task})
        _store(dataset.storage, opened, buffer_class)
    except BaseException:
        minari.delete_dataset(dataset_id)
        raise
    return minari.load_dataset(dataset_id)
