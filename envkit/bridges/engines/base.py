"""Simulators that step many members in one call, and one such member as a dm_env."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.pace import Pace
from envkit.core.specs_only import SpecsOnly
from envkit.errors import UnsupportedError
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.rows import FieldRows


class Engine(abc.ABC):
    """Members that are rows of arrays, each with a seed of its own. Its values are still unread.

    Attributes:
        name: For errors.
        spec: One member's.
        overlaps: Whether it takes a `send` while other members are stepping.
        settings: What a saved state depends on, beyond the specs.
    """

    name: str
    size: int
    spec: EnvironmentSpec
    settings: dict[str, Any] = {}
    pace = Pace()
    renders = overlaps = False

    @abc.abstractmethod
    def reset(self, members: Indices) -> ValueTree:
        """Starts an episode for each of these, and returns their observations in that order."""

    @abc.abstractmethod
    def send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        """Begins a step of these members. Those of `restart` start an episode instead."""

    @abc.abstractmethod
    def receive(self) -> tuple[Indices, TimeStep]:
        """Some that were sent, and their rows. Of a restart, only the observation counts."""

    def abandon(self) -> None:  # noqa: B027
        """Hears that the steps under way will not be received."""

    @abc.abstractmethod
    def info(self, member: int) -> dict[str, Any]:
        """A copy of the member's last info."""

    @abc.abstractmethod
    def reseed(self, members: Indices, seeds: Sequence[int]) -> None:
        """Gives each of these its seed."""

    def save(self) -> Any:
        raise UnsupportedError(f"{self.name} cannot be saved. Reseed it and replay the actions.")

    def load(self, state: Any) -> None:
        raise NotImplementedError

    def render(self, members: Indices) -> list[Any]:
        raise UnsupportedError(f"{self.name} cannot render. Look at its observations.")

    def close(self) -> None:  # noqa: B027
        """Frees what it holds."""


_ONLY = np.zeros(1, np.intp)


class _OnlyRow(SpecsOnly):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.spec)
        self.engine, self._rows = engine, FieldRows.of(engine.spec, engine.name)
        self.render_mode = "rgb_array" if engine.renders else None

    def reset(self) -> TimeStep:
        rows = self._rows.observations
        return dm_env.restart(rows.take(rows.read(self.engine.reset(_ONLY), 1), 0))

    def step(self, action: ValueTree) -> TimeStep:
        observations, actions, rewards, discounts = self._rows
        self.engine.send(_ONLY, actions.unflatten(actions.stack([action])), np.zeros(1, bool))
        _, (step_type, *values) = self.engine.receive()
        pairs = zip((rewards, discounts, observations), values, strict=True)
        row = (rows.take(rows.read(value, 1), 0) for rows, value in pairs)
        return TimeStep(StepType(int(step_type[0])), *row)

    def get_info(self) -> dict[str, Any]:
        return self.engine.info(0)

    def reseed(self, seed: int) -> None:
        self.engine.reseed(_ONLY, [seed])

    def snapshot(self) -> Any:
        return self.engine.save()

    def restore(self, state: Any) -> None:
        self.engine.load(state)

    def render(self) -> Any:
        return self.engine.render(_ONLY)[0]

    def close(self) -> None:
        self.engine.close()


class EngineWrapper(DmEnvWrapper):
    """An engine of one member. It gives what the member with the same seed gives in a batch."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(_OnlyRow(engine))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._source_name()})"

    def _source_name(self) -> str:
        return self._environment.engine.name

    def _paced(self, inner: Pace) -> Pace:
        return self._environment.engine.pace
