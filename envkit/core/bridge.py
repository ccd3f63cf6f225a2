"""The bottom layer of a stack, which holds a source to its specs and declares what it can do."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from envkit._types import TimeStep
from envkit.core.batch import Batch, label_of
from envkit.core.builds import Build, build_of
from envkit.core.episode import EpisodeWrapper
from envkit.core.infos import copied
from envkit.core.snapshots import unsaved_names
from envkit.core.wrapper import reseeder
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.reading import Reader


class Bridge(EpisodeWrapper):
    """Reads a source's values into their specs, as copies, since a source may reuse its own.

    A suite's subclass supplies `_on_reseed`, `_save_inside` and `_load_inside`. It is also of the
    types below for whatever else its source can do.
    """

    _unsaved = {"_rebuild", "_assigned"}
    _rebuild: Callable[[int], Bridge] | None = None
    _reads_values, _keeps_values = True, False

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        self._assigned: dict[str, Callable[[Any], object]] = {}
        observations, actions, rewards, discounts = self._specs
        self._read_observation = Reader(observations, self, "observation", copy=True).read
        self._read_action = Reader(actions, self, "action", copy=True).read
        self._read_reward = Reader(rewards, self, "reward", copy=True, loose=True).read
        self._read_discount = Reader(discounts, self, "discount", copy=True, loose=True).read

    def _how_built(self) -> Build:
        return build_of(self, self._specs, unsaved_names(self), self._source_name(), self._task)

    def _named_specs(self) -> list[tuple[str, EnvironmentSpec]]:
        return [(f"{type(self).__name__}({self._source_name()})", make_environment_spec(self))]

    def _task(self) -> Any:
        """The source's own account of how it was made, as data, if it keeps one."""

    def _source_name(self) -> str:
        source = self._environment
        if isinstance(batch := getattr(source, "__dict__", {}).get("_environment"), Batch):
            return label_of(batch)
        return type(getattr(source, "unwrapped", source)).__name__

    def _reseed_inside(self, seed: int) -> None:
        """Replaces a source that takes its seed as it is built. `_on_reseed` seeds any other."""
        if self._rebuild is None:
            return
        self._reset_next_step = True
        self.close()  # First, since a process can hold only one of some simulators.
        rebuilt = self._rebuild(seed)
        self._environment = rebuilt.environment
        for assign in self._assigned.values():
            assign(self._environment)
        if differences := diff(self._specs, rebuilt._specs):
            raise SpecError(
                f"the source has other specs with seed {seed} ({'; '.join(differences)})",
                "Have it declare specs that hold for every seed.",
            ).within(self)

    def _on_reseed(self, seed: int) -> None:
        if self._rebuild is None:
            reseeder(self._environment)(seed)

    def _inner_method(self, name: str) -> Any:
        method, source = getattr(self._environment, name, None), type(self._environment)
        if method is None:
            raise UnsupportedError(
                f"{type(self).__name__}: {source.__module__}.{source.__name__} cannot {name}. "
                "Reseed it and replay the actions."
            )
        return method

    def _as_given(self, result: Any, is_reset: bool) -> dict[str, Any]:
        """For the checker: each field of what the source's `step` or `reset` returned, unread."""
        return {}

    def render(self, *args: Any, **kwargs: Any) -> Any:
        """A copy of what the source's own `render` gives."""
        if not hasattr(self._environment, "render"):
            raise UnsupportedError(
                f"{type(self._environment).__name__} cannot render. Look at its observations."
            )
        return copied(self._environment.render(*args, **kwargs), {})


class PreparesRendering(abc.ABC):
    """A bridge that can tell in advance whether its source will render."""

    @abc.abstractmethod
    def prepare_rendering(self, **options: Any) -> None:
        """Refuses now what `render(**options)` would fail on."""


class SetsParameters(abc.ABC):
    """A bridge that knows how to change its simulator's physics."""

    @abc.abstractmethod
    def check_physics_parameter(self, name: str, least: float) -> None:
        """Refuses a parameter that would not be in force at every value from `least`."""

    @abc.abstractmethod
    def set_physics_parameter(self, name: str, value: float) -> None:
        """Puts a parameter that has been checked in force, from the next episode."""


class HasConstraints(abc.ABC):
    """A bridge whose task has safety constraints of its own."""

    @abc.abstractmethod
    def own_constraints(self, coefficient: float) -> dict[str, Callable[[Any, TimeStep], Any]]:
        """Each one's name and function of (environment, timestep), with its limit scaled."""


def as_given(bridge: Bridge, result: Any, is_reset: bool) -> dict[str, Any]:
    """Each field in a result of the bridge's source, before the bridge has read it."""
    return bridge._as_given(result, is_reset)


def reseed_by_rebuilding(bridge: Bridge, rebuild: Callable[[int], Bridge]) -> None:
    """Has each `reseed` of the bridge take the source of `rebuild(seed)` in place of its own."""
    bridge._rebuild = rebuild


def assign_after_rebuilding(bridge: Bridge, name: str, assign: Callable[[Any], object]) -> None:
    """Has `assign(source)` set the attribute `name` on each source that replaces the bridge's."""
    if bridge._rebuild is not None:
        bridge._assigned[name] = assign


@contextlib.contextmanager
def never_rebuilt(bridge: Bridge) -> Iterator[None]:
    """Within this, a `reseed` reaches the source that the bridge has now, or is refused."""
    rebuild, bridge._rebuild = bridge._rebuild, None
    try:
        yield
    finally:
        bridge._rebuild = rebuild
