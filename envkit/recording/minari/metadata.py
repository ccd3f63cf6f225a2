"""What an imported episode has beside its columns: Minari's metadata, and irregular infos."""

from __future__ import annotations

import json
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from envkit.errors import UnsupportedError
from envkit.recording.documents import read_run
from envkit.recording.episode import Episode
from envkit.recording.runs import write_run

# A zip's comment holds 64 KiB.
_MOST_NOTE_BYTES = 60_000
# The entries that hold arrays, each with the entry that keeps their dtypes.
_DTYPES = {"options": "option_dtypes", "infos": "info_dtypes"}


def metadata_note(folder: pathlib.Path, metadata: dict[str, Any]) -> dict[str, Any]:
    """The entries of an episode's note that hold `metadata`, or name the file that does."""
    dtypes = {name: _dtypes(metadata[key]) for key, name in _DTYPES.items() if key in metadata}
    text = json.dumps(metadata | dtypes, default=_plain)
    if len(text) <= _MOST_NOTE_BYTES:
        return {"minari": json.loads(text)}
    identifier = write_run(folder, json.loads(text))
    try:
        read_run(folder, identifier)
    except ValueError as error:
        raise UnsupportedError(
            f"import_minari: episode {metadata['id']} has too much metadata, or too many irregular "
            f"infos, for one file: {error.__cause__}. Leave it out with dataset.filter_episodes."
        ) from None
    return {"minari": {}, "minari_file": identifier}


def metadata_of(episode: Episode) -> dict[str, Any]:
    """What `metadata_note` was given. Empty for an episode that was not imported."""
    metadata = episode._note.get("minari", {})
    if (identifier := episode._note.get("minari_file")) is not None:
        metadata = read_run(episode.path.parent, identifier)
    if metadata is None:
        raise FileNotFoundError(
            f"{episode.path} lacks its Minari metadata, runs/{identifier}.json. Copy the folder "
            "runs with the episodes."
        )
    return {key: _typed(item, metadata.get(_DTYPES.get(key))) for key, item in metadata.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else repr(value)


def _dtypes(value: Any) -> Any:
    """What JSON loses of `value`. None stands for text, and for one of Python's numbers."""
    if isinstance(value, Mapping):
        return {key: _dtypes(item) for key, item in value.items()}
    # HDF5 gives Python's numbers back as NumPy's, which would promote float32 arrays.
    is_plain = isinstance(value, (np.float64, np.int64, np.bool_))
    is_typed = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biuf"
    return value.dtype.name if is_typed and not is_plain else None


def _typed(value: Any, dtypes: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _typed(item, (dtypes or {}).get(key)) for key, item in value.items()}
    return value if dtypes is None else np.array(value, dtypes)[()]
