"""The base of wrappers that give some leaves of a field a small object with state."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from dm_env import TimeStep

from envkit.errors import SpecError
from envkit.specs.reading import LeafReader
from envkit.specs.structure import Constant, Path, Structure
from envkit.wrappers.base import EpisodeWrapper


class LeafFilter:
    """Changes one leaf's values, step by step, into values of `spec`."""

    spec: Any

    def reset(self) -> None:
        """Forgets the episode."""

    def step(self, value: Any, random: Any) -> Any:
        """The value to hand on. It must neither change `value` nor keep it uncopied."""
        raise NotImplementedError


class _Layout(Constant):
    def __init__(self, spec: Any, chosen: Collection[Path], method: str) -> None:
        self.structure = Structure(spec)
        self.readers = [
            (index, getattr(LeafReader(leaf, path), method))
            for index, (path, leaf) in enumerate(self.structure.items())
            if path in chosen
        ]


class LeafwiseWrapper(EpisodeWrapper):
    """A subclass calls `_filter` once, from its `__init__`. One that draws sets `_random`."""

    _constants = EpisodeWrapper._constants | {"_layout"}
    _random: Any = None

    def _filter(
        self,
        field: str,
        choose: Callable[[Any], Collection[Path]],
        make: Callable[[Path, Any], LeafFilter],
    ) -> None:
        """Filters the leaves that `choose(spec)` gives, of "observation" or "action"."""
        spec = getattr(self._specs, f"{field}s")
        chosen = self._named(field, choose, spec)
        self._field = field
        self._layout = _Layout(spec, chosen, "read_action" if field == "action" else "read")
        structure = self._layout.structure
        self._filters = []
        leaves = list(structure.leaves)
        for index, _ in self._layout.readers:
            self._filters.append(self._named(field, make, structure.paths[index], leaves[index]))
            leaves[index] = self._filters[-1].spec
        self._set_specs(**{f"{field}s": structure.unflatten(leaves)})

    def _on_reseed(self, seed: int) -> None:
        if self._random is not None:
            self._random = self._generator(seed)

    def _filtered(self, value: Any) -> Any:
        layout = self._layout
        try:
            leaves = layout.structure.flatten(value)
            # All are read first, so that a refused value leaves no trace in any filter.
            for index, read in layout.readers:
                leaves[index] = read(leaves[index], ())
        except SpecError as error:
            error.within(self, self._field)
            raise
        for (index, _), leaf_filter in zip(layout.readers, self._filters, strict=True):
            leaves[index] = leaf_filter.step(leaves[index], self._random)
        return layout.structure.unflatten(leaves)

    def _step_source(self, action: Any) -> TimeStep:
        return self._environment.step(self._filtered(action) if self._field == "action" else action)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        for leaf_filter in self._filters:
            leaf_filter.reset()
        return self._on_step(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._field == "action":
            return timestep
        return TimeStep(*timestep[:3], self._filtered(timestep[3]))
