"""Makes n-step transitions, from live timesteps and from stored episodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from envkit._arguments import real_number, whole_number
from envkit._types import Indices, LeafValue, Mask, Members, TimeStep, ValueTree
from envkit.core.batch import Batch
from envkit.errors import SpecError
from envkit.recording.episode import Episode, in_spec_dtypes
from envkit.specs.environment import FIELDS, EnvironmentSpec, make_environment_spec
from envkit.specs.reading import Reader
from envkit.specs.rows import FieldRows, Rows
from envkit.specs.structure import copy_spec
from envkit.specs.timesteps import FIRST, LAST
from envkit.transforms.stateful import MAX_BYTES, blank

MAX_STEPS = 10_000
# The fields' places in an `EnvironmentSpec`.
_OBSERVATION, _ACTION, *_PAID = range(4)
# Gives the leaves of the field of that place, with a row for each transition, at those times.
Lookup = Callable[[int, Indices], list[LeafValue]]


class Transition(NamedTuple):
    """Acme's transition. Every leaf has a leading axis, with a row for each transition.

    Over k steps, `reward` is r1 + g d1 r2 + g^2 d1 d2 r3 + ..., and `discount` is
    g^(k-1) d1 ... dk. A learner's target is `reward + g * discount * value(next_observation)`.

    `observation` and `action` are those of the first step, and `next_observation` follows the last.
    `extras` is there for Acme's learners, and is empty.
    """

    observation: Any
    action: Any
    reward: Any
    discount: Any
    next_observation: Any
    extras: Any = ()


class NStepTransitions:
    """Makes one transition from each step, which spans `n` steps or the rest of its episode.

    A truncated or interrupted episode keeps its discount, so a learner bootstraps from its last
    observation. Rewards and discounts come out as floats of at least 32 bits.

    No transition crosses into the next episode. Unlike Acme's adder, it makes no extra, shorter
    transitions at an episode's start.

    >>> from envkit.testing import fakes
    >>> env = fakes.CountingEnvironment(episode_length=3)
    >>> steps = NStepTransitions(env, n=2, discount=0.5)
    >>> [steps.add(0, env.step(0)).reward.tolist() for _ in range(4)]
    [[], [], [2.0], [3.5, 3.0]]

    Args:
        source: An environment, a batch, or the `EnvironmentSpec` of one environment.
        n: The most steps in a transition. `add` keeps n + 1 timesteps, and refuses over 2 GiB.
        discount: The agent's own discount, g.
    """

    def __init__(self, source: Any, n: int = 1, discount: float = 0.99) -> None:
        self._n = whole_number(self, "n", n, 1, MAX_STEPS)
        self._discount = real_number(self, "discount", discount, 0, 1)
        self._spec = spec = copy_spec(
            source if isinstance(source, EnvironmentSpec) else make_environment_spec(source)
        )
        self._rows = FieldRows.of(spec, self)
        self._weights = self._discount_of_each_reward()
        self._size = source.size if isinstance(source, Batch) else None
        # Each member's number of timesteps, and the first of them that starts no transition yet.
        self._count, self._pending = np.zeros((2, self._size or 1), np.int64)
        self._ended = np.ones(self._size or 1, bool)
        self._everyone = np.arange(self._size or 1)
        self._columns: list[list[LeafValue]] = []

    def _discount_of_each_reward(self) -> list[int]:
        rewards, discounts = self._rows.rewards.structure, self._rows.discounts.structure
        paths = [path for path, _ in discounts.items()]
        places = [
            0 if len(paths) == 1 else paths.index(p) if p in paths else None
            for p, _ in rewards.items()
        ]
        for place, (path, leaf) in zip(places, rewards.items(), strict=True):
            if place is None or discounts.leaves[place].shape not in ((), leaf.shape):
                raise SpecError(
                    "no discount belongs to it", "Give one discount, or one for each reward.", path
                ).within(self, "reward")
        return places  # type: ignore[return-value]

    def add(
        self, action: ValueTree, timestep: TimeStep, members: Members | None = None
    ) -> Transition:
        """The transitions that are completed by a `timestep` and the `action` that led to it.

        FIRST ignores its action, which may be None. Give `members` with the timestep of
        `batch.reset(members)`.
        """
        chosen = self._everyone if members is None else self._everyone[np.atleast_1d(members)]
        step_type = np.atleast_1d(timestep.step_type)
        if step_type.shape != chosen.shape:
            raise ValueError(
                f"{type(self).__name__}: expected {len(chosen)} rows, got shape {step_type.shape}. "
                "Build it from the batch, and give `members` after a reset of some."
            )
        first, last = step_type == FIRST, step_type == LAST
        if np.count_nonzero(self._ended[chosen] > first):
            raise ValueError(
                f"{type(self).__name__}: an episode must begin with FIRST. Add every timestep."
            )
        now, pending = self._count[chosen], self._pending[chosen]
        self._store(now % (self._n + 1), chosen, action, timestep, ~first)
        # A FIRST completes the episode before it, if that was cut short.
        end = now - first
        counts = np.where(first | last, np.maximum(end - pending, 0), end - pending == self._n)
        self._count[chosen], self._ended[chosen] = now + 1, last
        self._pending[chosen] = np.where(first, now, pending + counts)
        rows = np.arange(len(chosen)).repeat(counts)
        offsets = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        owners = chosen[rows]

        def at(field: int, times: Indices) -> list[LeafValue]:
            return [column[times % (self._n + 1), owners] for column in self._columns[field]]

        return self._between(at, pending[rows] + offsets, end[rows])

    def _buffers(self) -> list[list[LeafValue]]:
        """Made by the first `add`, since `of_episode` needs none."""
        lead = (self._n + 1, len(self._ended))
        leaves = [leaf for rows in self._rows for leaf in rows.structure.leaves]
        size = sum(math.prod(lead + leaf.shape) * leaf.dtype.itemsize for leaf in leaves)
        if size > MAX_BYTES:
            raise SpecError(
                f"{lead[0]} timesteps of {lead[1]} member(s) take over 2 GiB",
                "Give a smaller n, or use fewer members.",
            ).within(self)
        return [[blank(leaf, lead) for leaf in rows.structure.leaves] for rows in self._rows]

    def _store(
        self, slots: Indices, members: Indices, action: ValueTree, timestep: TimeStep, moved: Mask
    ) -> None:
        """Keeps a row for each member. Where one has not `moved`, only its observation counts."""
        observations, *others = self._rows
        fields = [self._read(observations, timestep.observation, np.ones(len(moved), bool))]
        if np.count_nonzero(moved):
            values = action, timestep.reward, timestep.discount
            fields += [self._read(rows, x, moved) for rows, x in zip(others, values, strict=True)]
        self._columns = self._columns or self._buffers()
        places = [(slots, members), *[(slots[moved], members[moved])] * len(others)]
        for columns, leaves, place in zip(self._columns, fields, places, strict=False):
            for column, leaf in zip(columns, leaves, strict=True):
                column[place] = leaf

    def _read(self, rows: Rows, value: ValueTree, kept: Mask) -> list[LeafValue]:
        """The leaves of the `kept` rows. One environment's value is its only row."""
        if self._size is None:
            return rows.stack([value])
        return rows.reader.leaves(rows.take_loose(value, kept), (int(np.count_nonzero(kept)),))

    def of_episode(self, episode: Episode) -> Transition:
        """All transitions of a stored `episode`, or of what `Pipeline.replay` has made of one."""
        timestep, action = in_spec_dtypes(episode)
        values = (timestep.observation, action, timestep.reward, timestep.discount)
        lead, starts = (episode.length + 1,), np.arange(episode.length)
        # Row 0 has a zero action, which the spec need not allow.
        readers = (
            Reader(part, self, f"stored {f}") for part, f in zip(self._spec, FIELDS, strict=True)
        )
        columns = [reader.leaves(x, lead) for reader, x in zip(readers, values, strict=True)]
        ends = np.minimum(starts + self._n, episode.length)
        return self._between(lambda field, t: [x[t] for x in columns[field]], starts, ends)

    def _between(self, at: Lookup, starts: Indices, ends: Indices) -> Transition:
        """The transitions from each start to its end, which is at most `n` steps later."""
        times = starts + 1
        actions = at(_ACTION, times)
        rewards, discounts = ([x.astype(np.float64) for x in at(f, times)] for f in _PAID)
        for _ in range(self._n - 1):
            if not np.count_nonzero(goes_on := times < ends):
                break
            times = times + goes_on
            # Transposed, so that the mask and a single discount line up with the rows.
            for total, more, place in zip(rewards, at(_PAID[0], times), self._weights, strict=True):
                weighted = self._discount * discounts[place].T * more.T
                np.add(total.T, weighted, out=total.T, where=goes_on)
            for product, more in zip(discounts, at(_PAID[1], times), strict=True):
                np.multiply(self._discount * product.T, more.T, out=product.T, where=goes_on)
        observations = self._rows.observations
        return Transition(
            observations.unflatten(at(_OBSERVATION, starts)),
            self._rows.actions.unflatten(actions),
            _as_floats(self._rows.rewards, rewards),
            _as_floats(self._rows.discounts, discounts),
            observations.unflatten(at(_OBSERVATION, ends)),
        )


def _as_floats(rows: Rows, leaves: list[LeafValue]) -> ValueTree:
    pairs = zip(leaves, rows.structure.leaves, strict=True)
    return rows.unflatten([x.astype(np.promote_types(leaf.dtype, np.float32)) for x, leaf in pairs])
