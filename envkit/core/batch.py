"""Tells a batch from one environment."""

from __future__ import annotations

import abc
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import dm_env

from envkit._types import Indices, TimeStep, ValueTree


class Batch(abc.ABC):
    """What the layers below `envkit.batch` know of a batch."""

    # The seed that it was built or last reseeded with, if that is known.
    _given_seed: int | None = None

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of members."""

    @abc.abstractmethod
    def as_environment(self) -> dm_env.Environment:
        """A batch of one as a plain dm_env."""

    @abc.abstractmethod
    def _can_render(self) -> bool:
        """For `renders`."""

    @abc.abstractmethod
    def _holds(self) -> bool:
        """For `holds_members`."""

    @abc.abstractmethod
    def _truncate(self, members: Indices) -> None:
        """For `truncate`."""

    @abc.abstractmethod
    def _scored(self, timestep: TimeStep, members: Indices) -> ValueTree:
        """For `scored_rewards`."""

    def _label(self) -> str:
        """What errors call it."""
        return type(self).__name__

    def _on_first_member(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(member, *arguments)` for member 0, or None if that is no environment."""
        return None

    def _vector(self) -> Any:
        """The Gymnasium vector environment whose arrays it reads, if there is one."""
        return None

    def _as_layer(self) -> tuple[Any, Batch] | None:
        """For a wrapped batch: the wrapper whose logic it applies, and the batch inside."""
        return None

    def _on_members(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(member, *arguments)` for each member that is an environment of its own."""
        return []

    def _paced(self, inner: Any) -> Any:
        """A member's `Pace`, or `inner`, which knows nothing."""
        return inner

    def _hidden(self) -> list[Any]:
        """The stacks and batches in this process that it drives through another library."""
        return []

    def _freeze(self, frozen: bool) -> bool:
        """Freezes or thaws every normaliser in it, and says whether it has any."""
        return False


class TakesHistory(abc.ABC):
    """A batch with `start_from`."""

    @abc.abstractmethod
    def _starting_from(self, history: Any) -> AbstractContextManager[None]:
        """Within this, a reset goes to `history`."""


class _StartFrom(NamedTuple):
    source: TakesHistory
    layer: Any

    def __call__(self, history: Any) -> Any:
        with self.source._starting_from(history):
            return self.layer.reset()


def starting_through(layer: Any, start_from: Any) -> Any:
    """A forwarded `start_from` that resets `layer`, so that every wrapper sees the start."""
    source = start_from.source if type(start_from) is _StartFrom else None
    source = getattr(start_from, "__self__", source)
    return _StartFrom(source, layer) if isinstance(source, TakesHistory) else start_from


def on_members(batch: Batch, function: Callable[[Any], Any]) -> list[Any]:
    """`function(member)` for each member that is an environment of its own."""
    return batch._on_members(function)


def one_environment(environment: Any, owner: str) -> Any:
    """A batch of one as a plain environment, and anything but a batch as it is."""
    if not isinstance(environment, Batch):
        return environment
    if environment.size != 1:
        raise TypeError(
            f"{owner} takes one environment, and this is a batch of {environment.size}. Use the "
            "batch's own wrap or to_gymnasium, or batch.make(..., wrappers=[...]) for its members."
        )
    return environment.as_environment()


def one_dm_env(environment: Any, owner: str) -> Any:
    """`one_environment`, which also refuses what is no dm_env."""
    environment = one_environment(environment, owner)
    if not hasattr(environment, "observation_spec"):
        raise TypeError(
            f"{owner}: expected a dm_env.Environment, got {type(environment).__name__}. "
            "Put GymWrapper on a Gymnasium one first."
        )
    return environment


def renders(batch: Batch) -> bool:
    """Whether `batch.render()` is there to give RGB frames."""
    return batch._can_render()


def holds_members(batch: Batch) -> bool:
    """Whether some members can stand still while others step."""
    return batch._holds()


def truncate(batch: Batch, members: Indices) -> None:
    """Ends these members' episodes where they stand, and tells every layer so."""
    if len(members):
        batch._truncate(members)


def scored_rewards(batch: Batch, timestep: TimeStep, members: Indices) -> ValueTree:
    """These members' rewards in the whole batch's last timestep, before any was conditioned."""
    return batch._scored(timestep, members)


def label_of(batch: Batch) -> str:
    """The class that the user gave: for a wrapped batch, the wrapper's."""
    return batch._label()


def batch_layers(batch: Any) -> list[tuple[Any, Any]]:
    """Each batch in a wrapped one, innermost first, with the wrapper that it applies, or None."""
    model, inner = batch._as_layer() or (None, None)
    return [*([] if inner is None else batch_layers(inner)), (batch, model)]


def on_first_member(batch: Batch, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(member, *arguments)` where member 0 lives, or None if it is no environment."""
    return batch._on_first_member(function, *arguments)


def vector_of(batch: Batch) -> Any:
    return batch._vector()
