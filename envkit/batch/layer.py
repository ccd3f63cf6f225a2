"""The generic layer of a batch: an ordinary wrapper's logic, applied to all rows at once."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.access import only_reads
from envkit.batch.protocol import BatchProtocol, SplitBatch
from envkit.core.answers import as_seen_through
from envkit.core.batch import Batch, starting_through
from envkit.core.episode import EpisodeWrapper
from envkit.core.layer import links_of, load_shared, save_shared
from envkit.core.pace import Pace
from envkit.errors import UnsupportedError
from envkit.specs.environment import make_environment_spec
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.transforms.chain import StepChain
from envkit.transforms.streams import new_stream


class ModelledBatch(SplitBatch):
    """Forwards to the batch inside. `model` is the ordinary wrapper, built on specs alone."""

    def __init__(self, inner: BatchProtocol, model: EpisodeWrapper) -> None:
        self._inner, self._model, self._given_seed = inner, model, inner._given_seed
        super().__init__(make_environment_spec(model), inner.size)
        self._turn, self._owner_pid = inner._turn, inner._owner_pid

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        found = getattr(self._model if self._is_models(name) else self._inner, name)
        return starting_through(self, found) if name == "start_from" else found

    def __setattr__(self, name: str, value: Any) -> None:
        # Or it would only hide the wrapper's own attribute, which would go on being used.
        if name[0] != "_" and name != "frozen" and (model := self._model_with(name)) is not None:
            setattr(model, name, value)
        else:
            object.__setattr__(self, name, value)

    def _model_with(self, name: str) -> Any:
        if self._is_models(name):
            return self._model
        return self._inner._model_with(name) if isinstance(self._inner, ModelledBatch) else None

    def _is_models(self, name: str) -> bool:
        """Whether the attribute is the wrapper's own, and not one that every wrapper has."""
        kind = type(self._model)
        is_own = getattr(kind, name, None) is not getattr(EpisodeWrapper, name, None)
        return not name.startswith("_") and (name in vars(self._model) or is_own)

    def __repr__(self) -> str:
        return f"{self._label()}({self._inner!r})"

    def _label(self) -> str:
        return type(self._model).__name__

    def _build_settings(self) -> dict[str, Any]:
        return self._model._how_built().settings

    def _as_layer(self) -> tuple[Any, Batch]:
        return self._model, self._inner

    def _paced(self, inner: Pace) -> Pace:
        return self._model._paced(self._inner._paced(inner))

    def _freeze(self, frozen: bool) -> bool:
        return self._inner._freeze(frozen) | self._model._freeze(frozen)

    def _send(self, actions: ValueTree, restart: Mask) -> None:
        self._inner._require_idle("send")
        restart = restart | self._inner._ended
        self._send_on(actions, restart)

    def _send_on(self, actions: ValueTree, restart: Mask) -> None:
        self._inner._submit(actions, restart)

    def _abandon(self) -> None:
        super()._abandon()
        self._inner._abandon()

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return self._inner.get_info(members)

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        self._inner._require_idle("call")
        if not self._is_models(name.partition(".")[0]):
            mapped = as_seen_through([self._model], name)
            return [*map(mapped, self._inner._access(members, name, arguments))]
        found = operator.attrgetter(name)(self._model)
        if only_reads(found, arguments):
            return [found] * len(members)
        if len(members) != self._size:
            raise UnsupportedError(
                f"call: all members share one {self._label()}, so {name} cannot be called on some "
                "of them. Leave members out, or put the wrapper on the members."
            )
        return [found(*arguments[0], **arguments[1])] * len(members)

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        if not self._is_models(name):
            return self._inner._assign(members, name, values)
        if len(members) != self._size or not all(np.array_equal(x, values[0]) for x in values):
            raise UnsupportedError(
                f"All members share one {self._label()}, so {name} has one value for them all. "
                "Give that, or put the wrapper on the members."
            )
        return setattr(self._model, name, values[0])

    def _render(self, members: Indices) -> list[Any]:
        return self._inner.render(members)

    def _can_render(self) -> bool:
        return self._inner._can_render()

    def _reseed(self, seed: int) -> None:
        self._inner.reseed(seed)

    def _close(self) -> None:
        self._inner.close()


class BatchLayer(ModelledBatch):
    """Runs the links of a wrapper that is made of transforms, as one chain."""

    def __init__(self, inner: BatchProtocol, model: Any) -> None:
        super().__init__(inner, model)
        self._chain, self._batch_shape = StepChain(inner._specs, links_of(model)), (self._size,)
        self._states = self._chain.init(self._batch_shape, otherwise=self._given_seed)

    def _reset(self, members: Indices) -> ValueTree:
        self._chain.require_statistics()
        timestep = self._inner.reset(members)
        rows = map_leaves(lambda _, column: column[members], self._states)
        rows, timestep = self._chain.observe(rows, timestep, (len(members),))
        self._states = _with_rows(self._states, members, rows)
        return timestep.observation

    def _send_on(self, actions: ValueTree, restart: Mask) -> None:
        chain, states, sent = self._chain, self._states, actions
        chain.require_statistics()
        try:
            if chain.acts:
                idle = restart if np.count_nonzero(restart) else None
                states, sent = chain.act(states, actions, self._batch_shape, ~restart, idle)
            self._inner._submit(sent, restart)
        except Exception:
            # A member that kept the refused action would send it again, whatever came next.
            self._ended = self._ended | chain.sends_earlier_action(
                self._states, actions, self._batch_shape
            )
            raise
        self._states = states

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        timestep = self._inner.receive()
        self._states, timestep = self._chain.observe(self._states, timestep, self._batch_shape)
        return timestep

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        results = super()._access(members, name, arguments)
        if name == "reseed" and arguments is not None:
            seed = arguments[0][0] if arguments[0] else arguments[1]["seed"]
            for place, link in enumerate(self._chain.links):
                if link.transform.draws:
                    state, stream = self._states[place]
                    self._states[place] = state, _with_rows(stream, members, new_stream((), seed))
        return results

    def _reseed(self, seed: int) -> None:
        super()._reseed(seed)
        pairs = zip(self._chain.links, self._states, strict=True)
        self._states = [link.reseeded(state, self._batch_shape, seed) for link, state in pairs]

    def _get_state(self) -> Any:
        return self._inner.snapshot(), tuple(self._states), save_shared(self._model)

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state[0])
        self._states = list(state[1])
        load_shared(self._model, state[2])


def _with_rows(tree: Any, members: Indices, rows: Any) -> Any:
    """A copy of a tree of arrays, with `rows` in place of those of `members`."""
    parts = (part for _, part in leaves_with_paths(rows))

    def replaced(_: object, column: Any) -> Any:
        column = column.copy()
        column[members] = next(parts)
        return column

    return map_leaves(replaced, tree)
