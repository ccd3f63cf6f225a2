"""Running means and variances, which normalising wrappers share, save and load."""

from __future__ import annotations

import pathlib
from typing import Any, NamedTuple

import numpy as np

from envkit._files import atomic_write
from envkit._types import FilePath, LeafValue
from envkit.errors import SpecError
from envkit.specs.structure import Path, Shape, path_name

_VERSION = 1
# The weight of the starting guess, mean 0 and variance 1, as in Gymnasium.
_PRIOR = 1e-4


class Moments(NamedTuple):
    """One leaf's statistics. An update makes new ones, so that old ones can be kept."""

    weight: float
    mean: Any
    variance: Any

    def updated(self, value: LeafValue) -> Moments:
        weight = self.weight + 1
        with np.errstate(all="ignore"):
            delta = value - self.mean
            mean = self.mean + delta / weight
            variance = (self.variance + delta * delta / weight) * (self.weight / weight)
        # One NaN must not spoil the rest of the run.
        return Moments(weight, mean, variance) if np.isfinite(variance).all() else self


class RunningStatistics:
    """The running mean and variance of each leaf that a normalising wrapper sees.

    Give a training environment's `statistics` to a frozen wrapper to share them with an
    evaluation copy.

    Attributes:
        moments: For each leaf's path, its `weight` (the number of values), `mean` and `variance`.
    """

    def __init__(self) -> None:
        self.moments: dict[str, Moments] = {}

    def save(self, path: FilePath) -> None:
        """Writes the statistics as JSON. An earlier file is replaced whole, or not at all."""
        import json

        leaves = {
            name: {
                "weight": item.weight,
                "shape": list(np.shape(item.mean)),
                "mean": np.ravel(item.mean).tolist(),
                "variance": np.ravel(item.variance).tolist(),
            }
            for name, item in self.moments.items()
        }
        with atomic_write(pathlib.Path(path)) as file:
            file.write(json.dumps({"version": _VERSION, "leaves": leaves}).encode())

    @classmethod
    def load(cls, path: FilePath) -> RunningStatistics:
        """Reads what `save` wrote."""
        import json

        statistics = cls()
        try:
            document = json.loads(pathlib.Path(path).read_bytes())
            if document["version"] != _VERSION:
                raise ValueError(f"it has format {document['version']!r}; upgrade envkit")
            for name, leaf in document["leaves"].items():
                statistics.moments[name] = _read_moments(leaf)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"{path} is not a file that RunningStatistics.save wrote: {error!r}."
            ) from None
        return statistics


def _read_moments(leaf: dict[str, Any]) -> Moments:
    mean, variance = (np.array(leaf[k], float).reshape(leaf["shape"]) for k in ("mean", "variance"))
    weight = float(leaf["weight"])
    if not (np.isfinite([mean, variance]).all() and (variance >= 0).all() and 0 < weight < np.inf):
        raise ValueError("a mean, variance or weight is out of range")
    return Moments(weight, mean, variance)


def prepare_statistics(statistics: RunningStatistics, shapes: dict[Path, Shape]) -> None:
    """Starts statistics for these leaves, or checks that the existing ones are theirs."""
    wanted = {path_name(path): shape for path, shape in shapes.items()}
    if len(wanted) != len(shapes):
        raise SpecError("two leaves have the same path as text", "Rename one of them.")
    held = {name: np.shape(item.mean) for name, item in statistics.moments.items()}
    if not held:
        statistics.moments = {
            k: Moments(_PRIOR, np.zeros(s), np.ones(s)) for k, s in wanted.items()
        }
    elif held != wanted:
        raise SpecError(
            f"expected statistics of {wanted}, got those of {held}",
            "Use statistics from the same kind of wrapper on the same specs.",
        )
