"""The generic layer of a batch: an ordinary wrapper's transforms, applied to many rows at once."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.batch.forwarding import WrappedBatch
from envkit.batch.run import BatchRun, Cell
from envkit.core.batch import batch_layers
from envkit.core.layer import links_of, load_shared, save_shared
from envkit.specs.timesteps import MID
from envkit.transforms.counting import Score
from envkit.transforms.links import Link
from envkit.transforms.streams import new_stream


class BatchLayer(WrappedBatch):
    """Holds the states of a wrapper's links. It steps with the layers beneath it, as one run."""

    _counts_episodes = False

    def __init__(self, inner: BatchEnvironment, model: Any) -> None:
        super().__init__(inner, model)
        links = links_of(model)
        seeds = (self._given_seed if link.seed is None else link.seed for link in links)
        pairs = zip(links, seeds, strict=True)
        self._cells = [Cell(link, link.init((self._size,), seed)) for link, seed in pairs]
        self._join(alone=False)

    def _join(self, *, alone: bool) -> None:
        layers = [self]
        while not alone and isinstance(layers[0]._inner, BatchLayer):
            layers.insert(0, layers[0]._inner)
        source, cells = layers[0]._inner, [cell for layer in layers for cell in layer._cells]
        self._score = None
        if (place := _score_place([cell.link for cell in cells])) is not None:
            link = Link("Score", Score(cells[place].link.transform.source_spec))
            self._score = Cell(link, link.init((self._size,)))
            cells.insert(place, self._score)
        self._run = BatchRun(source, cells)
        self._counting = [layer for layer in layers if layer._counts_episodes]

    def _note_boundaries(self, members: Indices, step_type: Any) -> None:
        """If it `_counts_episodes`: hears the agent's step types, unless all are MID."""

    def _start(self, members: Indices) -> TimeStep:
        return self._noted(members, self._run.start(members))

    def _send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        self._run.send(members, actions, restart)

    def _receive(self, members: Indices) -> TimeStep:
        return self._noted(members, self._run.receive(members))

    def _noted(self, members: Indices, timestep: TimeStep) -> TimeStep:
        if self._counting and timestep.step_type.tobytes().count(MID) < len(members):
            for layer in self._counting:
                layer._note_boundaries(members, timestep.step_type)
        return timestep

    def _scored(self, timestep: TimeStep, members: Indices) -> ValueTree:
        if self._score is None:
            return super()._scored(timestep, members)
        return self._field_rows.rewards.unflatten(self._score.rows(members))

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        results = super()._access(members, name, arguments)
        if name == "reseed" and arguments is not None:
            seed = arguments[0][0] if arguments[0] else arguments[1]["seed"]
            for cell in self._cells:
                if cell.link.transform.draws:
                    cell.put(members, (cell.rows(members)[0], new_stream((), seed)))
        return results

    def _reseed(self, seed: int) -> None:
        super()._reseed(seed)
        for cell in self._cells:
            cell.restore(cell.link.reseeded(cell.state, (self._size,), seed))

    def _get_state(self) -> Any:
        states = [cell.shared() for cell in self._cells]
        return self._inner.snapshot(), states, save_shared(self._model)

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state[0])
        for cell, saved in zip(self._cells, state[1], strict=True):
            cell.restore(saved)
        load_shared(self._model, state[2])


def _score_place(links: list[Link]) -> int | None:
    """The innermost link that only conditions rewards, with no other change of them above it."""
    found = None
    for place, link in reversed([*enumerate(links)]):
        if link.transform.conditions_rewards:
            found = place
        elif "reward" in link.transform.changes and not link.transform.casts_rewards:
            break
    return found


@contextlib.contextmanager
def stepping_apart(batch: BatchEnvironment) -> Iterator[None]:
    """Within this, each layer steps the one beneath it, so that each can be heard."""
    layers = [layer for layer, _ in batch_layers(batch) if isinstance(layer, BatchLayer)]
    for layer in layers:
        layer._join(alone=True)
    try:
        yield
    finally:
        for layer in layers:
            layer._join(alone=False)
