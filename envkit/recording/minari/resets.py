"""How Minari's collector began an episode: its seed and options, kept in a note and given again."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from envkit.bridges.gym import GymWrapper, seed_next_reset
from envkit.core.bridge import never_rebuilt
from envkit.core.stack import layers
from envkit.core.wrapper import reseeder
from envkit.errors import UnsupportedError
from envkit.recording.episode import Episode


def option_dtypes(options: Any) -> Any:
    """What JSON loses of the options. None stands for text, and for one of Python's numbers."""
    if isinstance(options, Mapping):
        return {key: option_dtypes(item) for key, item in options.items()}
    # HDF5 gives Python's numbers back as NumPy's, which would promote float32 arrays.
    is_plain = isinstance(options, (np.float64, np.int64, np.bool_))
    is_typed = isinstance(options, (np.ndarray, np.generic)) and options.dtype.kind in "biuf"
    return options.dtype.name if is_typed and not is_plain else None


def _typed(value: Any, dtypes: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _typed(item, (dtypes or {}).get(key)) for key, item in value.items()}
    return value if dtypes is None else np.array(value, dtypes)[()]


def options_of(episode: Episode) -> dict[str, Any] | None:
    """The reset options of an imported episode, if it had any."""
    about = episode._note.get("minari", {})
    return _typed(about["options"], about.get("option_dtypes")) if "options" in about else None


def _refusal(episode: Episode, problem: str) -> UnsupportedError:
    return UnsupportedError(f"find_divergence: {episode.path.name} was reset with {problem}.")


@contextlib.contextmanager
def as_collected(episode: Episode, environment: Any) -> Iterator[None]:
    """Within this, a reset gets the seed and the options that an imported episode's did."""
    source, options = layers(environment)[-1], options_of(episode)
    is_gym = isinstance(source, GymWrapper)
    if episode._note["minari"].get("options_left_out"):
        raise _refusal(episode, "options that were too large to import. Leave the episode out")
    if options and not is_gym:
        raise _refusal(episode, "options, which only a Gymnasium source takes. Pass one")
    if episode.seed is not None:
        task = json.loads(episode.run.get("minari", {}).get("env_spec") or "{}")
        is_made = is_gym and task.get("entry_point") is not None
        # Gymnasium's reset never builds its task again.
        with never_rebuilt(source) if is_made else contextlib.nullcontext():
            reseeder(environment)(episode.seed % 2**32)
        # A task without an entry point was envkit's own view, which passes on only 32 bits.
        if is_made or (is_gym and not task):
            seed_next_reset(source, episode.seed)
    with contextlib.ExitStack() as stack:
        if options:
            stack.callback(source.set_options, source.set_options(options))
        yield
