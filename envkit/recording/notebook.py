"""An episode as a notebook shows it."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from envkit.errors import SpecError
from envkit.media.notebook import curve_html, figure_html
from envkit.media.pictures import ObservationPicture
from envkit.recording.layout import Layout
from envkit.specs.notebook import html_table
from envkit.specs.printing import brief
from envkit.specs.structure import leaves_with_paths, path_name

_MOST_FRAMES, _MOST_CURVES = 8, 4


def episode_html(episode: Any, layout: Layout) -> str:
    parts = [html_table(f"An episode of length {episode.length}, ending in {episode.ending}")]
    with contextlib.suppress(SpecError):  # The observation has no picture.
        picture = ObservationPicture(layout.spec.observations)
        frames = episode[layout.by_field["observation"][picture.index].name]
        rows = np.unique(np.linspace(0, episode.length, _MOST_FRAMES).astype(int)).tolist()
        parts += (figure_html(picture(frames[row]), row) for row in rows)
    for path, rewards in list(leaves_with_paths(episode.reward))[:_MOST_CURVES]:
        sums = np.cumsum(rewards, 0, np.float64)
        name = f" of {path_name(path)}" * bool(path)
        parts.append(html_table(f"The return{name}, step by step: {brief(sums[-1].round(6))}"))
        if sums.ndim == 1 and np.isfinite(sums).all() and np.ptp(sums):
            parts.append(curve_html(sums))
    arrays = [(name, array.shape, array.dtype) for name, array in episode.items()]
    return "".join([*parts, html_table("Arrays", [("name", "shape", "dtype"), *arrays])])
