"""How Minari's collector began an episode: its seed and options, given again in a replay."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from envkit.bridges.gym import GymWrapper, seed_next_reset
from envkit.core.bridge import never_rebuilt
from envkit.core.stack import layers
from envkit.core.wrapper import reseeder
from envkit.errors import UnsupportedError
from envkit.recording.episode import Episode
from envkit.recording.minari.metadata import metadata_of


@contextlib.contextmanager
def as_collected(episode: Episode, environment: Any) -> Iterator[None]:
    """Within this, a reset gets the seed and the options that an imported episode's did."""
    source, options = layers(environment)[-1], metadata_of(episode).options
    is_gym = isinstance(source, GymWrapper)
    if options and not is_gym:
        raise UnsupportedError(
            f"find_divergence: {episode.path.name} was reset with options, which only a Gymnasium "
            "source takes. Pass one."
        )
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
