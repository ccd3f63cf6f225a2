"""One layer's place in a chain: its transform, and what that is given from outside."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from envkit._types import TimeStep, ValueTree
from envkit.errors import SpecError
from envkit.specs.structure import Shape, leaves_with_paths
from envkit.transforms.checked import Checked
from envkit.transforms.stateful import Exact, Stateful, require_room
from envkit.transforms.statistics import RunningStatistics, is_empty, learn
from envkit.transforms.streams import Numbers, Stream, new_stream


@dataclasses.dataclass(eq=False)
class Link:
    """Supplies a pure transform with its random numbers or its statistics.

    A random link's state is a pair: the transform's, and a `Stream`.

    Attributes:
        name: The layer's, for errors.
        transform: Its arithmetic.
        seed: A random layer's own.
        stream: Its place among the stack's random layers, from 1.
        statistics: A normaliser's, which all rows share and FIRST keeps.
        frozen: Whether those are only read.
        owns_statistics: False if they were given to the layer, so that others may hold them too.
    """

    name: str
    transform: Any
    seed: int | None = None
    stream: int = 0
    statistics: RunningStatistics | None = None
    frozen: bool = False
    owns_statistics: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.transform, Exact):
            self.transform = Checked(self.transform)
        require_room(self.name, self.transform.history_bytes)

    @property
    def source(self) -> Stateful:
        """The transform that the link was made of, which may be a user's."""
        return self.transform.inner if isinstance(self.transform, Checked) else self.transform

    def init(self, batch_shape: Shape, seed: int | None = None) -> Any:
        require_room(self.name, self.transform.history_bytes * math.prod(batch_shape))
        state = self.transform.init(batch_shape)
        return (state, new_stream(batch_shape, seed)) if self.transform.draws else state

    @functools.cached_property
    def fresh(self) -> Any:
        """The state of one row at FIRST, with None for what FIRST keeps."""
        state = self.transform.init(())
        return (state, None) if self.transform.draws else state

    @functools.cached_property
    def has_state(self) -> bool:
        return any(True for _ in leaves_with_paths(self.fresh))

    @property
    def observe(self) -> Callable[[Any, TimeStep], tuple[Any, TimeStep]]:
        """The transform's `observe`, as a function of the state and the timestep alone."""
        if self.statistics is not None:
            return self._observe_with_statistics
        return self._observe_with_numbers if self.transform.draws else self.transform.observe

    def _observe_with_statistics(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        statistics: Any = self.statistics
        if not self.frozen:
            learn(statistics, self.transform.learn, state, timestep)
        return self.transform.observe(state, timestep, statistics.moments)

    def _observe_with_numbers(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        state, stream = state
        state, timestep = self.transform.observe(state, timestep, self._numbers.at(stream))
        return (state, Stream(stream.seed, stream.position + 1)), timestep

    def act(self, state: Any, action: ValueTree, running: Any) -> tuple[Any, ValueTree]:
        """Only the rows that are `running` an episode move on in their streams."""
        if self.transform.draws is None:
            return self.transform.act(state, action)
        state, stream = state
        state, action = self.transform.act(state, action, self._numbers.at(stream))
        return (state, Stream(stream.seed, stream.position + running)), action

    @functools.cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self.transform.draws, self.stream)

    def reseeded(self, state: Any, batch_shape: Shape, seed: int) -> Any:
        """`state`, at the start of the streams of `seed`, which becomes the link's own."""
        if not self.transform.draws:
            return state
        self.seed = seed
        return state[0], new_stream(batch_shape, seed)

    def require_statistics(self) -> None:
        """Refuses frozen statistics that are empty, and that nobody else can fill."""
        if self.statistics and self.owns_statistics and is_empty(self.statistics):
            raise SpecError(
                "it is frozen, and its statistics are empty",
                "Give it those that training has updated, or restore a snapshot of that stack.",
            ).within(self.name)

    def frozen_copy(self) -> Link:
        """The same, with nothing in it that goes on changing."""
        statistics = copy.deepcopy(self.statistics)
        return dataclasses.replace(self, statistics=statistics, frozen=True, owns_statistics=False)

    def save(self) -> Any:
        """For a snapshot: what it holds for all rows together."""
        return self.seed, self.frozen, self.statistics and dict(self.statistics.moments)

    def load(self, saved: Any) -> None:
        """The reverse of `save`. It may freeze, and never thaws."""
        self.seed, frozen, moments = saved
        # Statistics that a frozen layer was given are another's, which may have moved them on.
        if self.statistics is not None and (self.owns_statistics or not self.frozen):
            self.statistics.moments = dict(moments)
        self.frozen |= frozen
