"""Turns a Minari dataset into a folder of episodes, losslessly."""

from __future__ import annotations

import json
import os
import pathlib
import shutil
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from dm_env.specs import Array, BoundedArray, StringArray

from envkit._extras import require
from envkit._types import FilePath
from envkit.errors import SpecError, blaming
from envkit.recording import npz
from envkit.recording.episodes import Episodes, load_episodes
from envkit.recording.layout import FORMAT, Layout, claim_folder
from envkit.recording.minari.metadata import metadata_note
from envkit.recording.runs import write_run
from envkit.specs.bounds import bounds, is_numeric
from envkit.specs.conversions.from_spaces import from_space
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import Path, leaves_with_paths, map_leaves, path_name
from envkit.specs.validation import leaf_fault

# Under this path of the info, a flag for each row says whether Minari had that entry there.
HAS = ("envkit", "has")
# What an export adds to the info, and an import takes out again.
_EXPORTED = (("envkit", "interrupted"), ("envkit", "discount"))


class _Form(NamedTuple):
    """An info entry in one episode."""

    shape: tuple[int, ...]
    dtype: Any
    has_reset: bool


def _warn(message: str) -> None:
    warnings.warn(f"import_minari: {message}", stacklevel=4)


def _at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def put_leaf(tree: dict[Any, Any], path: Path, leaf: Any) -> None:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
    tree[path[-1]] = leaf


def _array(rows: Any) -> Any:
    """Text becomes objects, since NumPy's own strings drop a NUL at the end."""
    if isinstance(rows, list) and all(isinstance(row, str) for row in rows):
        return np.array(rows, object)
    array = np.asarray(rows)
    if array.dtype.kind in "OS" and all(isinstance(item, bytes) for item in array.flat):
        # HDF5 gives an info's text back encoded.
        texts = [item.decode(errors="surrogateescape") for item in array.flat]
        return np.array(texts, object).reshape(array.shape)
    return array.astype(object) if array.dtype.kind == "U" else array


def _is_storable(array: Any) -> bool:
    if array.dtype.kind == "O":
        return all(isinstance(item, str) and not item.endswith("\0") for item in array.flat)
    return array.dtype.kind in "biuf"


def _infos(tree: Mapping[str, Any] | None, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The path and the rows of each entry in an episode's infos, but for an export's own."""
    for key, item in (tree or {}).items():
        if isinstance(item, Mapping):
            yield from _infos(item, (*path, key))
        elif (*path, key)[:2] not in _EXPORTED:
            yield (*path, key), item


def _fitted(leaf: Any, rows: Any, count: int, path: Path) -> Any:
    """`leaf`, or a wider one if it does not hold `rows` exactly. Minari only warns of those."""
    if rows.shape != (count, *leaf.shape):
        problem = f"expected shape {(count, *leaf.shape)}, got {rows.shape}"
        raise SpecError(problem, "Correct the dataset, or leave the episode out.", path)
    if not _is_storable(rows) or is_numeric(leaf) == (rows.dtype.kind == "O"):
        problem = "its values are not of its space's kind, or are text that ends in NUL"
        raise SpecError(problem, "Correct the dataset, or leave the episode out.", path)
    if not is_numeric(leaf):
        fits = not any(leaf_fault(leaf, row) for row in rows)
        return leaf if fits else StringArray(leaf.shape, name=leaf.name)
    with np.errstate(all="ignore"):
        is_exact = np.array_equal(rows.astype(leaf.dtype), rows, equal_nan=True)
    dtype = leaf.dtype if is_exact else np.result_type(leaf.dtype, rows.dtype)
    low, high = bounds(leaf)
    if not isinstance(leaf, BoundedArray) or np.any((rows < low) | (rows > high)):
        return leaf if is_exact and type(leaf) is Array else Array(leaf.shape, dtype, leaf.name)
    return leaf if is_exact else BoundedArray(leaf.shape, dtype, low, high, leaf.name)


def _fields(episode: Any) -> dict[str, Any]:
    """Its values by envkit's names. An export of envkit's has its own discounts."""
    own = (episode.infos or {}).get("envkit", {})
    discount = own.get("discount", np.append(True, ~np.asarray(episode.terminations, bool)) * 1.0)
    fields = {"observation": episode.observations, "action": episode.actions}
    return {**fields, "reward": episode.rewards, "discount": discount}


def _declared(dataset: Any) -> dict[str, Any]:
    def like(rows: Any) -> tuple[Any, Any]:
        return rows.shape[1:], rows.dtype if rows.dtype.kind == "f" else float

    first = _fields(dataset[0])
    return {
        "observation": from_space(dataset.observation_space, "observation"),
        "action": from_space(dataset.action_space, "action"),
        "reward": Array(*like(np.asarray(first["reward"])), "reward"),
        "discount": map_leaves(
            lambda _, rows: BoundedArray(*like(rows), 0, 1, "discount"), first["discount"]
        ),
    }


def _require_one_ending(episode: Any) -> None:
    for name in ("terminations", "truncations"):
        flags = np.asarray(getattr(episode, name))
        if flags.shape != (len(episode.rewards),) or not flags.size or flags[:-1].any():
            raise SpecError(
                "expected a flag for each of one or more steps, and none set before the last",
                "Split the episode there, or leave it out with dataset.filter_episodes.",
                (name,),
            )


def _survey(dataset: Any) -> Layout:
    """Reads every episode, so that all is refused or said before anything is written."""
    declared = _declared(dataset)
    leaves = dict(leaves_with_paths(declared))
    infos: dict[Path, list[_Form | None]] = {}
    for episode in dataset:
        steps, fields = len(episode.rewards), _fields(episode)
        with blaming(f"import_minari: episode {episode.id}"):
            _require_one_ending(episode)
            for path, leaf in leaves.items():
                count = steps + (path[0] in ("observation", "discount"))
                leaves[path] = _fitted(leaf, _array(_at(fields, path)), count, path)
        for path, item in _infos(episode.infos):
            rows = _array(item)
            fits = rows.shape[:1] in ((steps,), (steps + 1,)) and _is_storable(rows)
            form = _Form(rows.shape[1:], rows.dtype, len(rows) > steps) if fits else None
            infos.setdefault(path, []).append(form)
    for path, leaf in leaves_with_paths(declared):
        if leaves[path] is not leaf and path[0] in ("observation", "action"):
            _warn(f"{path_name(path)} has values outside its space, so its spec is {leaves[path]}.")
    info: dict[Any, Any] = {}
    branches = {path[:depth] for path in (*infos, (*HAS, "")) for depth in range(len(path))}
    for path, found in infos.items():
        forms = [form for form in found if form is not None]
        kinds = {(form.shape, form.dtype.kind == "O") for form in forms}
        if None in found or len(kinds) != 1 or path in branches or path[:2] == HAS:
            _warn(
                f"{path_name(('infos', *path))} is not numbers or text of one shape at every step, "
                "so it is kept with each episode's metadata, and not in its info."
            )
            continue
        shape, is_text = kinds.pop()
        dtype = np.result_type(*{form.dtype for form in forms})
        put_leaf(info, path, StringArray(shape) if is_text else Array(shape, dtype))
        if sum(form.has_reset for form in forms) < len(dataset):
            put_leaf(info, (*HAS, *path), Array((), bool))
    spec = map_leaves(lambda path, _: leaves[path], declared)
    return Layout(EnvironmentSpec(*map(spec.get, declared)), info, None)


def _arrays(episode: Any, layout: Layout) -> dict[str, Any]:
    fields, count = _fields(episode), len(episode.rewards) + 1
    infos = {path: _array(item) for path, item in _infos(episode.infos)}
    infos |= {(*HAS, *path): np.ones(rows.shape[:1], bool) for path, rows in infos.items()}
    arrays = {}
    for column in layout.columns:
        if column.field == "info":
            rows = infos.get(column.path, np.zeros((0, *column.leaf.shape)))
        else:
            rows = _array(_at(fields[column.field], column.path))
        rows = rows.astype(column.dtype if is_numeric(column.leaf) else str)
        blank = np.zeros((count - len(rows), *column.leaf.shape), rows.dtype)
        arrays[column.name] = np.concatenate([blank, rows])
    own = (episode.infos or {}).get("envkit", {})
    has_ended = episode.terminations[-1] or episode.truncations[-1]
    at_end = np.arange(count) == count - 1
    arrays["is_first"] = np.arange(count) == 0
    arrays["is_last"] = at_end & bool(has_ended and not np.any(own.get("interrupted")))
    arrays["is_terminal"] = at_end & bool(episode.terminations[-1])
    return arrays


def _write(dataset: Any, layout: Layout, folder: pathlib.Path) -> None:
    claim_folder(folder, layout)
    metadata = json.loads((pathlib.Path(dataset.storage.data_path) / "metadata.json").read_bytes())
    run = {"name": None, "seed": None, "config": None, "config_error": "it came from Minari"}
    note = {"format": FORMAT, "run": write_run(folder, {**run, "minari": metadata})}
    now, reseeds = time.time_ns(), 0
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(now // 10**9))
    columns = {column.path for column in layout.by_field["info"]}
    described = list(dataset.storage.get_episode_metadata(dataset.episode_indices))
    for index, (episode, about) in enumerate(zip(dataset, described, strict=True)):
        seed = about.pop("seed", None)
        irregular = {path: rows for path, rows in _infos(episode.infos) if path not in columns}
        # The arrays cannot say that an episode was both terminated and truncated.
        about["truncated"] = bool(episode.truncations[-1])
        reseeds += seed is not None
        seeding = {"seed": None} if seed is None else {"seed": int(seed), "resets": 0}
        own = {**seeding, "reseeds": reseeds, "time_ns": now + index}
        path = folder / f"{stamp}-{uuid.uuid4().hex}-{len(episode.rewards) + 1}.npz"
        npz.write(
            path, _arrays(episode, layout), note | own | metadata_note(folder, about, irregular)
        )


def import_minari(dataset: Any, directory: FilePath) -> Episodes:
    """Writes a Minari dataset as a folder of episodes, and opens it. Needs the `minari` extra.

    No value is changed. Where values lie outside their space, the spec is widened with a warning.
    The dataset's metadata is each episode's `run["minari"]`. See docs/recording.md.

    - An episode's `ending` is a termination if both flags are set, and `interrupted` if neither is.
      A flag before the last step is refused.
    - Images that Minari keeps as JPEG are stored as it decodes them.
    - An info entry must be numbers or text of one shape, at every step of the episodes that have
      it. Any other is not in `episode.info`, but is kept with the metadata for `export_minari`.
    - Where an episode or a reset lacks an entry, it is 0 or empty text, and
      `info["envkit"]["has"][KEY]` is False.
    - An episode's seed, which may have 64 bits, is `episode.seed`. Its reset options and other
      metadata go under `minari` in the file's zip comment. Past 60,000 bytes they get a file
      of their own in `runs`, of at most 32 MiB, which is 24 MiB of infos.
    - Options that Minari gives as lists, or that envkit 0.2.0 imported, are replayed as lists.

    Args:
        dataset: A `MinariDataset`, which may be filtered, or the id of a local one. Nothing is
            downloaded.
        directory: A new or empty folder. An error in the dataset leaves it as it was.
    """
    minari = require("minari", "minari")
    folder = pathlib.Path(directory).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"import_minari: {folder} is not an empty folder. Use a new one.")
    if isinstance(dataset, str):
        try:
            dataset = minari.load_dataset(dataset)
        except FileNotFoundError:
            raise FileNotFoundError(
                f"import_minari: there is no local dataset {dataset!r}. Run: minari download "
                f"{dataset}, or pass minari.MinariDataset(FOLDER/data)."
            ) from None
    if not isinstance(dataset, minari.MinariDataset):
        raise TypeError(
            f"import_minari: expected a MinariDataset or its id, got {type(dataset).__name__}. "
            "For a folder, pass minari.MinariDataset(FOLDER/data)."
        )
    if not len(dataset):
        raise ValueError("import_minari: the dataset has no episodes. Give one that has.")
    layout = _survey(dataset)
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        _write(dataset, layout, partial)
        if folder.exists():
            # It may be a mount, or the working directory, so it is not replaced.
            for name in sorted(os.listdir(partial), key=lambda name: name.endswith(".npz")):
                shutil.move(partial / name, folder / name)
        else:
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return load_episodes(folder)
