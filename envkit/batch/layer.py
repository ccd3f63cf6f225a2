"""The generic layer of a batch: an ordinary wrapper's logic, applied to all rows at once."""

from __future__ import annotations

import copy
from typing import Any

from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.batch.protocol import BatchProtocol, SplitBatch
from envkit.batch.stages import stage_for
from envkit.core.builds import build_of
from envkit.core.episode import EpisodeWrapper
from envkit.specs.environment import make_environment_spec


class BatchLayer(SplitBatch):
    """Forwards to the batch inside. `model` is the ordinary wrapper, built on specs alone."""

    def __init__(self, inner: BatchProtocol, model: EpisodeWrapper) -> None:
        self._inner, self._model = inner, model
        super().__init__(make_environment_spec(model), inner.size)
        self._stage = stage_for(type(model))(model, inner._field_rows, self._field_rows, self._size)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._inner, name)

    def __repr__(self) -> str:
        return f"{self._label()}({self._inner!r})"

    def _label(self) -> str:
        return type(self._model).__name__

    def _build_settings(self) -> dict[str, Any]:
        return build_of(self._model, None, ()).settings

    def _reset(self, members: Indices) -> ValueTree:
        return self._stage.start(self._inner.reset(members).observation, members)

    def _send(self, actions: ValueTree, restart: Mask) -> None:
        self._inner._require_idle("send")
        restart = restart | self._inner._ended
        self._inner._submit(self._stage.act(actions, restart), restart)

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        return self._stage.observe(self._inner.receive())

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return self._inner.get_info(members)

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        self._inner._require_idle("call")
        return self._inner._access(members, name, arguments)

    def _render(self, members: Indices) -> list[Any]:
        return self._inner.render(members)

    def _can_render(self) -> bool:
        return self._inner._can_render()

    def _reseed(self, seed: int) -> None:
        self._inner.reseed(seed)

    def _get_state(self) -> Any:
        return self._inner.snapshot(), copy.deepcopy(self._stage.state)

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state[0])
        self._stage.state = copy.deepcopy(state[1])

    def _close(self) -> None:
        self._inner.close()
