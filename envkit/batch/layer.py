"""The generic layer of a batch: an ordinary wrapper's logic, applied to all rows at once."""

from __future__ import annotations

import copy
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
from envkit.core.pace import Pace
from envkit.core.stateful import StageWrapper
from envkit.errors import UnsupportedError
from envkit.specs.environment import make_environment_spec
from envkit.specs.libraries import NUMPY
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.transforms.queued import sends_earlier_action
from envkit.transforms.stages import ActingRows, Fieldwise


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
    """Runs the stage of a wrapper that is made of transforms."""

    def __init__(self, inner: BatchProtocol, model: Any) -> None:
        super().__init__(inner, model)
        is_stateful = isinstance(model, StageWrapper)
        self._stage = model._stage if is_stateful else Fieldwise(self._label(), model.transforms)
        self._state = self._stage.init((self._size,), otherwise=self._given_seed)

    def _reset(self, members: Indices) -> ValueTree:
        timestep = self._inner.reset(members)
        rows = map_leaves(lambda _, column: column[members], self._state)
        rows, timestep = self._stage.observe(rows, timestep)
        pairs = zip(leaves_with_paths(self._state), leaves_with_paths(rows), strict=True)
        for (_, column), (_, part) in pairs:
            column[members] = part
        return timestep.observation

    def _send_on(self, actions: ValueTree, restart: Mask) -> None:
        stage, rows = self._stage, ActingRows(NUMPY, (self._size,), ~restart, skips=True)
        mark = stage.mark(self._state)
        try:
            self._state, actions = stage.act(self._state, actions, rows)
            self._inner._submit(actions, restart)
        except Exception:
            self._state = stage.rewound(mark)
            self._end_if_stuck(mark, rows)
            raise

    def _end_if_stuck(self, mark: Any, rows: ActingRows) -> None:
        """Ends the episodes that would send the same refused action again, whatever came next."""
        stuck = sends_earlier_action(self._stage, mark, rows)
        self._state = self._stage.rewound(mark)
        self._ended = self._ended | stuck

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        self._state, timestep = self._stage.observe(self._state, self._inner.receive())
        return timestep

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        results = super()._access(members, name, arguments)
        if name == "reseed" and arguments is not None:
            seed = arguments[0][0] if arguments[0] else arguments[1]["seed"]
            self._stage.reseed(self._state, seed, members)
        return results

    def _reseed(self, seed: int) -> None:
        super()._reseed(seed)
        self._stage.reseed(self._state, seed)

    def _get_state(self) -> Any:
        return self._inner.snapshot(), copy.deepcopy(self._state), self._stage.save_shared()

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state[0])
        self._state = copy.deepcopy(state[1])
        self._stage.load_shared(state[2])
