"""The base of wrappers that give some leaves of a field a small object with state."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from envkit._types import LeafValue, TimeStep, ValueTree
from envkit.core.episode import EpisodeWrapper
from envkit.errors import blaming
from envkit.specs.images import keeping_axes
from envkit.specs.reading import Reader
from envkit.specs.structure import Path


class LeafFilter:
    """Changes one leaf's values, step by step, into values of `spec`."""

    spec: Any

    def reset(self) -> None:
        """Forgets the episode."""

    def step(self, value: LeafValue, random: Any) -> LeafValue:
        """The value to hand on. It must neither change `value` nor keep it uncopied."""
        raise NotImplementedError


class LeafwiseWrapper(EpisodeWrapper):
    """A subclass calls `_filter` once, from its `__init__`. One that draws sets `_random`."""

    _random: Any = None

    def _filter(
        self,
        field: str,
        choose: Callable[[Any], Collection[Path]],
        make: Callable[[Path, Any], LeafFilter],
    ) -> None:
        """Filters the leaves that `choose(spec)` gives, of "observation" or "action"."""
        spec = getattr(self._specs, f"{field}s")
        self._field = field
        self._field_reader = Reader(spec, self, field)
        structure = self._field_reader.structure
        leaves = list(structure.leaves)
        self._filters: dict[int, LeafFilter] = {}
        with blaming(self, field):
            chosen = choose(spec)
            for index, (path, leaf) in enumerate(structure.items()):
                if path in chosen:
                    self._filters[index] = make(path, leaf)
                    leaves[index] = keeping_axes(leaf, self._filters[index].spec)
        self._set_specs(**{f"{field}s": structure.unflatten(leaves)})

    def _on_reseed(self, seed: int) -> None:
        if self._random is not None:
            self._random = self._generator(seed)

    def _filtered(self, value: ValueTree) -> ValueTree:
        reader, filters = self._field_reader, self._filters
        leaves = reader.structure.flatten(value)
        # All are read first, so that a refused value leaves no trace in any filter.
        for index in filters:
            leaves[index] = reader.functions[index](leaves[index], ())
        for index, leaf_filter in filters.items():
            leaves[index] = leaf_filter.step(leaves[index], self._random)
        return reader.structure.unflatten(leaves)

    def _step_source(self, action: ValueTree) -> TimeStep:
        return self._environment.step(self._filtered(action) if self._field == "action" else action)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        for leaf_filter in self._filters.values():
            leaf_filter.reset()
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._field == "action":
            return timestep
        return TimeStep(*timestep[:3], self._filtered(timestep[3]))
