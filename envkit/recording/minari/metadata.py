"""What an imported episode has beside its columns: Minari's metadata, and irregular infos."""

from __future__ import annotations

import base64
import json
import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from envkit.errors import UnsupportedError
from envkit.recording.documents import read_run
from envkit.recording.episode import Episode
from envkit.recording.runs import write_run
from envkit.specs.structure import Path

# A zip's comment holds 64 KiB.
_MOST_NOTE_BYTES = 60_000


def metadata_note(
    folder: pathlib.Path, metadata: dict[str, Any], infos: Mapping[Path, Any]
) -> dict[str, Any]:
    """The entries of an episode's note that hold these, or that name the file which does."""
    if metadata.get("options") is not None:
        metadata = metadata | {"option_dtypes": _dtypes(metadata["options"])}
    packed = [{"path": path, **_packed(rows)} for path, rows in infos.items()]
    text = json.dumps({"minari": metadata, "minari_infos": packed}, default=_plain)
    if len(text) <= _MOST_NOTE_BYTES:
        return json.loads(text)
    identifier = write_run(folder, json.loads(text))
    try:
        read_run(folder, identifier)
    except ValueError as error:
        raise UnsupportedError(
            f"import_minari: the file for the metadata and the irregular infos of episode "
            f"{metadata['id']} could not be read: {error.__cause__}. Give those infos one shape, "
            "or leave the episode out with dataset.filter_episodes."
        ) from None
    return {"minari": {}, "minari_file": identifier}


class Metadata(NamedTuple):
    """What `metadata_note` kept of an episode.

    Attributes:
        options: Those of its reset, in their dtypes, or None.
        is_truncated: Whether Minari marked it so, even if it also terminated.
        infos: The info entries that have no column.
    """

    options: Any
    is_truncated: bool
    infos: dict[Path, Any]


def metadata_of(episode: Episode) -> Metadata:
    """It holds nothing for an episode that was not imported."""
    note = _whole_note(episode)
    own = note.get("minari", {})
    return Metadata(
        _typed(own.get("options"), own.get("option_dtypes")),
        bool(own.get("truncated")),
        {tuple(entry["path"]): _unpacked(entry) for entry in note.get("minari_infos", ())},
    )


def _whole_note(episode: Episode) -> Mapping[str, Any]:
    if (identifier := episode._note.get("minari_file")) is None:
        return episode._note
    if (note := read_run(episode.path.parent, identifier)) is None:
        raise FileNotFoundError(
            f"{episode.path} lacks its Minari metadata, runs/{identifier}.json. Copy the folder "
            "runs with the episodes."
        )
    return note


def _packed(rows: Any) -> dict[str, Any]:
    """An array as its bytes, since decimals would take several times the room."""
    if not isinstance(rows, (np.ndarray, np.generic)) or rows.dtype.kind in "OUV":
        return {"values": rows}
    data = base64.b64encode(rows.tobytes()).decode()
    return {"dtype": rows.dtype.str, "shape": rows.shape, "base64": data}


def _unpacked(entry: Mapping[str, Any]) -> Any:
    if "values" in entry:
        return entry["values"]
    rows = np.frombuffer(base64.b64decode(entry["base64"]), entry["dtype"])
    return rows.reshape(entry["shape"])[()]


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
