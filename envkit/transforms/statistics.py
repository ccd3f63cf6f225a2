"""Running means and variances, which normalising wrappers share, save and load."""

from __future__ import annotations

import json
import math
import operator
import pathlib
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from envkit._arguments import real_number
from envkit._files import atomic_write, require_format
from envkit._types import FilePath, LeafValue, ValueTree
from envkit.errors import SpecError
from envkit.specs.dtypes import kind_of
from envkit.specs.masks import is_mask
from envkit.specs.namespaces import namespace
from envkit.specs.structure import Path, Shape, leaves_with_paths, map_leaves, path_name

Limits = tuple[LeafValue, LeafValue]
_ZERO = np.float64(0)
_VERSION = 1
_MAX_BYTES = 2**28
# The weight of the starting guess, whose variance is 1, as in Gymnasium.
_PRIOR = 1e-4
# Its mean: as good as 0, exact in float32, and never the mean of real values.
_NO_MEAN = 2.0**-100
# Threads may share statistics. An update holds this from reading them to replacing them.
_LOCK = threading.Lock()


class Moments(NamedTuple):
    """One leaf's statistics. An update makes new ones, so that old ones can be kept."""

    weight: Any
    mean: Any
    variance: Any

    def updated(self, values: LeafValue, rows: Any = True) -> Moments:
        """With these values, one or many along leading axes, in the `rows` of a mask.

        An element that is not finite counts as the current mean.
        """
        count, shift, spread = self.changes(values, rows)
        return Moments(self.weight + count, self.mean + shift, abs(self.variance + spread))

    def changes(self, values: LeafValue, rows: Any) -> tuple[Any, Any, Any]:
        """What `updated` adds to each field."""
        xp, axes = namespace(values), values.ndim - self.mean.ndim
        offsets, count = xp.offsets(values, self.mean), math.prod(values.shape[:axes])
        if rows is not True:
            offsets, count = xp.select(~rows, _ZERO, offsets), xp.count(rows)
        total, squares = xp.sums(offsets, axes)
        if not xp.surely_all(squares < math.inf):
            total, squares = xp.sums(xp.where(offsets * offsets < math.inf, offsets, _ZERO), axes)
        weight = self.weight + count
        shift = total / weight
        return count, shift, (squares - self.variance * count) / weight - shift * shift

    def centred_on(self, values: LeafValue) -> Moments:
        """These, with each element that has had no finite value centred on its first ones.

        A guess of 0 would add to the variance of values that lie far from 0, for a long time.
        """
        xp, is_guess = namespace(values), self.mean == _NO_MEAN
        if not xp.may_hold(is_guess):
            return self
        values = xp.astype(values, np.float64)
        axes, counts = tuple(range(values.ndim - self.mean.ndim)), xp.isfinite(values)
        total = xp.sum(xp.where(counts, values, _ZERO), axis=axes)
        count = xp.sum(xp.astype(counts, np.float64), axis=axes)
        mean = total / xp.maximum(count, np.float64(1))
        return self._replace(mean=xp.where(is_guess & (count > 0), mean, self.mean))

    def merged(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        delta = other.mean - self.mean
        squares = self.variance * self.weight + other.variance * other.weight
        variance = (squares + delta * delta * self.weight * other.weight / weight) / weight
        return Moments(weight, self.mean + delta * other.weight / weight, np.maximum(variance, 0))

    def scaled(self, value: LeafValue, epsilon: float, limits: Limits | None) -> LeafValue:
        """`value` divided by the deviation, and clipped."""
        xp = namespace(value)
        value = value / xp.constant((self.variance + epsilon) ** 0.5)
        return value if limits is None else xp.clip(value, *limits)


class CompensatedMoments(NamedTuple):
    """`Moments` for float32, in which a long run's small changes would all round away.

    Attributes:
        rounded: The moments.
        lost: What rounding has left out of each, which the next update adds (Kahan's summation).
    """

    rounded: Moments
    lost: Moments

    @property
    def mean(self) -> LeafValue:
        return self.rounded.mean

    def updated(self, values: LeafValue, rows: Any = True) -> CompensatedMoments:
        owed = [*map(operator.add, self.rounded.changes(values, rows), self.lost)]
        new = Moments(*map(operator.add, self.rounded, owed))
        lost = Moments(*(x - (b - a) for x, a, b in zip(owed, self.rounded, new, strict=True)))
        return CompensatedMoments(new._replace(variance=abs(new.variance)), lost)

    def centred_on(self, values: LeafValue) -> CompensatedMoments:
        return self._replace(rounded=self.rounded.centred_on(values))

    def scaled(self, value: LeafValue, epsilon: float, limits: Limits | None) -> LeafValue:
        return self.rounded.scaled(value, epsilon, limits)


def limits_of(owner: object, clip: float | None) -> Limits | None:
    """The bounds to which a normaliser's `clip` holds its values."""
    if clip is None:
        return None
    limit = real_number(owner, "clip", clip, 0)
    return np.array(-limit), np.array(limit)


class RunningStatistics:
    """The running mean and variance of each leaf that a normalising wrapper sees.

    Give a training environment's `statistics` to a frozen wrapper to share them with an
    evaluation copy.

    They begin as a guess with variance 1 and almost no weight. For observations, the guess is
    centred on the first values, so a reading far from 0 keeps its true deviation. An element that
    is NaN or infinite counts as the current mean.

    Attributes:
        moments: For each leaf's path, its `weight` (the number of values), `mean` and `variance`.
    """

    def __init__(self) -> None:
        self.moments: dict[str, Moments] = {}

    def update(self, values: ValueTree) -> None:
        """Takes in an array of `values`, or a tree of them, with any leading axes.

        New statistics learn their leaves from it: every float one but masks, or a lone one, with
        one row for each value along its first axis.
        """
        leaves = self._leaves(values)
        if not self.moments:
            floats = {n: x for n, x in leaves.items() if kind_of(x.dtype) == "f"}
            chosen = {n: x for n, x in floats.items() if not is_mask(tuple(n.split("/")))}
            chosen = leaves if len(leaves) == 1 else chosen
            if not chosen or not all(array.ndim for array in chosen.values()):
                raise ValueError(
                    "RunningStatistics: expected arrays of floats, with a row for each value."
                )
            prepare_statistics(self, {(name,): array.shape[1:] for name, array in chosen.items()})
        self._require(leaves)
        arrays = {name: leaves[name].astype(np.float64) for name in self.moments}
        learn(self, lambda old: {n: old[n].centred_on(x).updated(x) for n, x in arrays.items()})

    def merge(self, other: RunningStatistics) -> None:
        """Takes in all that `other` has seen, as if these statistics had seen it too."""
        if not isinstance(other, RunningStatistics):
            raise TypeError(
                f"merge: expected statistics, got {type(other).__name__}. For values, use update."
            )
        if not other.moments:
            return
        prepare_statistics(self, {(n,): np.shape(item.mean) for n, item in other.moments.items()})
        theirs = other.moments
        learn(self, lambda ours: {name: _joined(ours[name], theirs[name]) for name in ours})

    def normalize(
        self, values: ValueTree, *, clip: float | None = None, epsilon: float = 1e-8
    ) -> ValueTree:
        """(x - mean) / sqrt(variance + epsilon), as `NormalizeObservationWrapper` gives it.

        x is each leaf of `values`, and `clip` and `epsilon` are as for the wrapper. Nothing is
        updated. Leaves without statistics pass through.
        """
        limits = limits_of(self, clip)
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
            result = moments.scaled(array.astype(np.float64) - moments.mean, epsilon, limits)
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
        """Writes the statistics to `path`. An earlier file is replaced whole, or not at all.

        The file is JSON, of at most 256 MiB. It has `version` 1, and `leaves` with the `weight`,
        `shape`, `mean` and `variance` of each.
        """
        data = json.dumps(statistics_to_data(self, self.moments)).encode()
        if len(data) > _MAX_BYTES:
            raise ValueError(
                "RunningStatistics: a file holds at most 256 MiB. Pickle these instead."
            )
        with atomic_write(pathlib.Path(path).expanduser()) as file:
            file.write(data)

    @classmethod
    def load(cls, path: FilePath) -> RunningStatistics:
        """Reads what `save` wrote to `path`."""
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


def learn(statistics: RunningStatistics, update: Callable[..., Any], *arguments: Any) -> None:
    """Replaces the moments by `update(moments, *arguments)`."""
    with _LOCK:
        statistics.moments = update(statistics.moments, *arguments)


def _joined(ours: Moments, theirs: Moments) -> Moments:
    if min(ours.weight, theirs.weight) < 2 * _PRIOR:
        return max(ours, theirs, key=lambda moments: moments.weight)
    # Each began from a guess, and only one must count.
    return ours.merged(theirs.merged(Moments(-_PRIOR, theirs.mean, 1.0)))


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
            k: Moments(_PRIOR, np.full(s, _NO_MEAN)[()], np.ones(s)[()]) for k, s in wanted.items()
        }
    elif held != wanted:
        raise SpecError(
            f"expected statistics of {wanted}, got those of {held}",
            "Use statistics from the same kind of wrapper on the same specs.",
        )


def is_empty(statistics: RunningStatistics) -> bool:
    """Whether they have seen no value."""
    return all(item.weight < 2 * _PRIOR for item in statistics.moments.values())


def statistics_to_data(statistics: RunningStatistics, names: Collection[str]) -> dict[str, Any]:
    leaves = {
        name: {
            "weight": float(item.weight),
            "shape": list(np.shape(item.mean)),
            "mean": np.ravel(item.mean).tolist(),
            "variance": np.ravel(item.variance).tolist(),
        }
        for name, item in statistics.moments.items()
        if name in names
    }
    return {"version": _VERSION, "leaves": leaves}


def statistics_from_data(document: Any) -> RunningStatistics:
    statistics = RunningStatistics()
    require_format(document["version"], _VERSION)
    for name, leaf in document["leaves"].items():
        statistics.moments[name] = _read_moments(leaf)
    return statistics
