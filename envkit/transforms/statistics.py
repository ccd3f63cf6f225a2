"""Running means and variances, which normalising wrappers share, save and load."""

from __future__ import annotations

import json
import math
import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from envkit._arguments import real_number
from envkit._files import atomic_write, require_format
from envkit._types import FilePath, LeafValue, ValueTree
from envkit.errors import SpecError
from envkit.specs.libraries import NUMPY, Library
from envkit.specs.structure import Path, Shape, leaves_with_paths, map_leaves, path_name

_VERSION = 1
_MAX_BYTES = 2**28
# The weight of the starting guess, mean 0 and variance 1, as in Gymnasium.
_PRIOR = 1e-4


class Moments(NamedTuple):
    """One leaf's statistics. An update makes new ones, so that old ones can be kept."""

    weight: float
    mean: Any
    variance: Any

    def updated(self, values: LeafValue) -> Moments:
        """With one float64 value, or many along leading axes. Any not finite is left out."""
        if values.ndim > np.ndim(self.mean):
            rows = values.reshape(
                math.prod(values.shape[: values.ndim - self.mean.ndim]), *self.mean.shape
            )
            rows = rows[np.isfinite(rows).all(tuple(range(1, rows.ndim)))]
            if len(rows) != 1:
                with np.errstate(all="ignore"):
                    return (
                        self.merged(Moments(len(rows), rows.mean(0), rows.var(0)))
                        if len(rows)
                        else self
                    )
            values = rows[0]
        # For one value, the general formula differs from this in the last bits.
        weight = self.weight + 1
        with np.errstate(all="ignore"):
            delta = values - self.mean
            mean = self.mean + delta / weight
            variance = (self.variance + delta * delta / weight) * (self.weight / weight)
        # One NaN must not spoil the rest of the run.
        return Moments(weight, mean, variance) if np.isfinite(variance).all() else self

    def merged(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        delta = other.mean - self.mean
        squares = self.variance * self.weight + other.variance * other.weight
        variance = (squares + delta * delta * self.weight * other.weight / weight) / weight
        mean = self.mean + delta * other.weight / weight
        return (
            Moments(weight, mean, np.maximum(variance, 0)) if np.isfinite(variance).all() else self
        )

    def scaled(
        self, xp: Library, value: LeafValue, epsilon: float, clip: float | None
    ) -> LeafValue:
        """`value` divided by the deviation, and clipped."""
        value = value / xp.constant(np.sqrt(self.variance + epsilon))
        if clip is None:
            return value
        return xp.minimum(xp.maximum(value, np.float64(-clip)), np.float64(clip))


class RunningStatistics:
    """The running mean and variance of each leaf that a normalising wrapper sees.

    Give a training environment's `statistics` to a frozen wrapper to share them with an
    evaluation copy.

    Attributes:
        moments: For each leaf's path, its `weight` (the number of values), `mean` and `variance`.
    """

    def __init__(self) -> None:
        self.moments: dict[str, Moments] = {}

    def update(self, values: ValueTree) -> None:
        """Takes in an array of values, or a tree of them, with any leading axes.

        New statistics learn their leaves from it: every float one, or a lone one, with one row for
        each value along its first axis.
        """
        leaves = self._leaves(values)
        if not self.moments:
            chosen = {n: x for n, x in leaves.items() if x.dtype.kind == "f" or len(leaves) == 1}
            if not chosen or not all(array.ndim for array in chosen.values()):
                raise ValueError(
                    "RunningStatistics: expected arrays of floats, with a row for each value."
                )
            prepare_statistics(self, {(name,): array.shape[1:] for name, array in chosen.items()})
        self._require(leaves)
        self.moments = {n: m.updated(leaves[n].astype(np.float64)) for n, m in self.moments.items()}

    def merge(self, other: RunningStatistics) -> None:
        """Takes in all that `other` has seen, as if these statistics had seen it too."""
        if not isinstance(other, RunningStatistics):
            raise TypeError(
                f"merge: expected statistics, got {type(other).__name__}. For values, use update."
            )
        if not other.moments:
            return
        prepare_statistics(self, {(n,): np.shape(item.mean) for n, item in other.moments.items()})
        # Both began from the same guess, which must count once.
        guess = Moments(-_PRIOR, 0.0, 1.0)
        pairs = self.moments.items()
        self.moments = {name: own.merged(other.moments[name]).merged(guess) for name, own in pairs}

    def normalize(
        self, values: ValueTree, *, clip: float | None = None, epsilon: float = 1e-8
    ) -> ValueTree:
        """(x - mean) / sqrt(variance + epsilon), as `NormalizeObservationWrapper` gives it.

        Nothing is updated. Leaves without statistics pass through.
        """
        clip = None if clip is None else real_number(self, "clip", clip, 0)
        epsilon = real_number(self, "epsilon", epsilon, math.ulp(0))
        if is_empty(self):
            raise ValueError("RunningStatistics: these are empty. Update them first.")
        leaves = self._leaves(values)
        self._require(leaves)

        def normalized(path: Path, leaf: LeafValue) -> LeafValue:
            name = path_name(path)
            if name not in self.moments:
                return leaf
            moments, array = self.moments[name], leaves[name]
            result = moments.scaled(NUMPY, array.astype(np.float64) - moments.mean, epsilon, clip)
            return result.astype(np.float64 if array.dtype == np.float64 else np.float32)

        return normalized((), values) if "" in leaves else map_leaves(normalized, values)

    def _leaves(self, values: ValueTree) -> dict[str, Any]:
        if "" in self.moments or (not self.moments and isinstance(values, list)):
            return {"": np.asarray(values)}
        return {path_name(path): np.asarray(leaf) for path, leaf in leaves_with_paths(values)}

    def _require(self, leaves: Mapping[str, Any]) -> None:
        for name, item in self.moments.items():
            shape, array = np.shape(item.mean), leaves.get(name)
            if (
                array is None
                or array.dtype.kind not in "biuf"
                or array.shape[array.ndim - len(shape) :] != shape
            ):
                found = "nothing" if array is None else f"{array.dtype} of shape {array.shape}"
                raise SpecError(
                    f"expected numbers whose shape ends in {shape}, got {found}",
                    "Give values of the spec that the statistics are for.",
                    [name] * bool(name),
                ).within(self)

    def __repr__(self) -> str:
        def shown(array: LeafValue) -> str:
            return np.array2string(np.ravel(array), precision=3, threshold=6, edgeitems=2)

        lines = [
            f"{name or 'value'} {np.shape(item.mean)}: {item.weight:.0f} seen, "
            f"mean {shown(item.mean)}, deviation {shown(np.sqrt(item.variance))}"
            for name, item in self.moments.items()
        ]
        return f"<RunningStatistics: {'empty' if is_empty(self) else '; '.join(lines)}>"

    def save(self, path: FilePath) -> None:
        """Writes the statistics as JSON. An earlier file is replaced whole, or not at all."""
        data = json.dumps(statistics_to_data(self)).encode()
        if len(data) > _MAX_BYTES:
            raise ValueError(
                "RunningStatistics: a file holds at most 256 MiB. Pickle these instead."
            )
        with atomic_write(pathlib.Path(path).expanduser()) as file:
            file.write(data)

    @classmethod
    def load(cls, path: FilePath) -> RunningStatistics:
        """Reads what `save` wrote."""
        with pathlib.Path(path).expanduser().open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        statistics = cls()
        try:
            if len(data) > _MAX_BYTES:
                raise ValueError("it is over 256 MiB")
            statistics.moments = statistics_from_data(json.loads(data)).moments
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is not a file that RunningStatistics.save wrote: {cause!s:.200}."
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
    # 0.1.0 named a key that is a member of an enum `Class.MEMBER`.
    renamed = {"/".join(map(str, path)): path_name(path) for path in shapes}
    if held.keys() == renamed.keys() != wanted.keys():
        statistics.moments = {renamed[name]: item for name, item in statistics.moments.items()}
        held = {renamed[name]: shape for name, shape in held.items()}
    if not held:
        statistics.moments = {
            k: Moments(_PRIOR, np.zeros(s), np.ones(s)) for k, s in wanted.items()
        }
    elif held != wanted:
        raise SpecError(
            f"expected statistics of {wanted}, got those of {held}",
            "Use statistics from the same kind of wrapper on the same specs.",
        )


def is_empty(statistics: RunningStatistics) -> bool:
    """Whether they have seen no value."""
    return all(item.weight < 2 * _PRIOR for item in statistics.moments.values())


def statistics_to_data(statistics: RunningStatistics) -> dict[str, Any]:
    leaves = {
        name: {
            "weight": item.weight,
            "shape": list(np.shape(item.mean)),
            "mean": np.ravel(item.mean).tolist(),
            "variance": np.ravel(item.variance).tolist(),
        }
        for name, item in statistics.moments.items()
    }
    return {"version": _VERSION, "leaves": leaves}


def statistics_from_data(document: Any) -> RunningStatistics:
    statistics = RunningStatistics()
    require_format(document["version"], _VERSION)
    for name, leaf in document["leaves"].items():
        statistics.moments[name] = _read_moments(leaf)
    return statistics
