"""Adjacent layers of one environment, which step as one chain.

A run keeps its layers' states in one list, so that a step replaces them all at once. When anything
else sets a layer's states, as a restore or a step of that layer alone does, the layer moves to
another list. The run is then stale, and gathers the states again before its next step.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dm_env import StepType

from envkit._types import TimeStep
from envkit.specs.environment import make_environment_spec
from envkit.specs.reading import Reader
from envkit.specs.rows import Rows
from envkit.specs.timesteps import as_first, like, plain
from envkit.transforms.chain import StepChain

_FIRST = StepType.FIRST


class Store:
    """The states of a run's links. Each layer knows its store, and its places in that.

    Attributes:
        is_stale: Whether one of the layers has since moved to another store.
    """

    def __init__(self, states: list[Any]) -> None:
        self.states, self.is_stale = states, False


class Run:
    """A chain, its states, and the readers at its two ends.

    Args:
        layers: From the innermost. The last one holds the run.
        reads: Whether the source's values need reading. A bridge has read its own.

    Attributes:
        source: What the innermost layer wraps.
        beneath: The layers but the last.
    """

    def __init__(self, layers: Sequence[Any], reads: bool) -> None:
        self.source, self.beneath, self._reads = layers[0].environment, layers[:-1], reads
        links = [link for layer in layers for link in layer._links]
        spec = links[0].transform.source_spec if links else make_environment_spec(self.source)
        self.chain = chain = StepChain(spec, links)
        self.gather(layers)

        # What is read is copied, unless the first transform to get it makes new arrays anyway.
        actions, copy = chain.spec.actions, not chain.makes_new_arrays("action")
        self.read_action = Reader(actions, layers[-1], "action", copy=copy).read
        observations, copy = spec.observations, not chain.makes_new_arrays("observation")
        self._read_observation = Reader(observations, layers[0], "observation", copy=copy).read
        rewards = Rows(spec.rewards, layers[0], "reward", blank=0, loose=True)
        discounts = Rows(spec.discounts, layers[0], "discount", blank=1, loose=True)
        self._read_reward, self._read_discount = rewards.reader.read, discounts.reader.read
        self._blanks = rewards.blank_row(), discounts.blank_row()

    def is_of(self, layers: Sequence[Any], reads: bool) -> bool:
        """Whether it is what these arguments would make now."""
        links = [link for layer in layers for link in layer._links]
        is_same = self.source is layers[0].environment and self._reads == reads
        return is_same and self.chain.links == tuple(links)

    def gather(self, layers: Sequence[Any]) -> None:
        """Moves the states of its layers into one new store."""
        self.store = Store([])
        for layer in layers:
            layer._move_to(self.store, layer._link_states)

    def observe(self, source: TimeStep) -> TimeStep:
        """The agent's timestep for the source's, in the same class."""
        if type(source) is not TimeStep:
            return like(source, *self.observe(plain(source)))
        step_type, reward, discount, observation = source
        if type(step_type) is not StepType:
            step_type = StepType(step_type)
        if self._reads:
            observation = self._read_observation(observation, ())
        if step_type is _FIRST:
            reward, discount = self._blanks
        elif self._reads:
            reward, discount = self._read_reward(reward, ()), self._read_discount(discount, ())

        store, values = self.store, (step_type, reward, discount, observation)
        store.states, timestep = self.chain.observe(store.states, values, ())
        return as_first(source, timestep.observation) if step_type is _FIRST else timestep
