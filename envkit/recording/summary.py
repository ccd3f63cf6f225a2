"""A folder's returns and lengths, as text and as a plot."""

from __future__ import annotations

import collections
import os

import numpy as np

from envkit import specs
from envkit._extras import require
from envkit._types import FilePath
from envkit.core.returns import by_part
from envkit.recording.episode import Episode
from envkit.recording.episodes import Episodes
from envkit.specs.printing import columns


def _returns(episode: Episode) -> dict[str, float]:
    parts = by_part(episode.episode_return)
    return {f"return {name}" if len(parts) > 1 else "return": x for name, x in parts.items()}


class Summary:
    """Reads every episode once, and keeps its returns, length and ending."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes = episodes
        rows = [(_returns(e), e.length, e.ending) for e in episodes]
        self._endings = collections.Counter(row[2] for row in rows)
        self._finished = np.array([row[2] != "interrupted" for row in rows], bool)
        names = rows[0][0] if rows else ["return"]
        self._series = {
            **{name: np.array([row[0][name] for row in rows]) for name in names},
            "length": np.array([row[1] for row in rows], int),
        }

    def __str__(self) -> str:
        endings = ", ".join(f"{ending} {count}" for ending, count in sorted(self._endings.items()))
        steps = self._series["length"].sum()
        parts = [f"episodes {self._finished.size}, steps {steps}" + f" ({endings})" * bool(endings)]
        if self._finished.any():
            rows = [["finished", "mean", "std", "min", "max"]]
            for name, series in self._series.items():
                figures = (f(series[self._finished]) for f in (np.mean, np.std, np.min, np.max))
                rows.append([name, *(f"{figure:.6g}" for figure in figures)])
            parts.append(columns(rows))
        parts.append(specs.table(self._episodes.spec))
        damaged = [f"damaged: {p.name}: {cause}" for p, cause in self._episodes.damaged.items()]
        return "\n\n".join(parts + ["\n".join(damaged)] * bool(damaged))

    def plot(self, path: FilePath) -> None:
        """Writes a picture of every series. Needs the `plot` extra."""
        if not os.path.splitext(path)[1]:
            raise ValueError(f"Give the plot's file a suffix, such as {path}.png.")
        count = len(self._series)
        figure = require("matplotlib.figure", "plot").Figure(
            (8, 2 + 1.5 * count), layout="constrained"
        )
        numbers, done = np.arange(self._finished.size), self._finished
        window = max(int(done.sum()) // 10, 1)
        for axes, name in zip(figure.subplots(count, sharex=True), self._series, strict=True):
            series = self._series[name]
            axes.plot(numbers[done], series[done], ".", alpha=0.6, label="episode")
            if not done.all():
                axes.plot(numbers[~done], series[~done], "x", color="grey", label="interrupted")
            if window > 1:
                mean = np.convolve(series[done], np.ones(window) / window, "valid")
                axes.plot(numbers[done][window - 1 :], mean, label=f"mean of the last {window}")
            axes.set_ylabel(name)
            axes.grid(alpha=0.3)
        axes.set_xlabel("episode")
        axes.xaxis.get_major_locator().set_params(integer=True)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
        figure.savefig(path, dpi=110)
