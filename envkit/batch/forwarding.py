"""What every layer on a batch does with calls that are not steps."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit._types import Indices
from envkit.batch.access import only_reads
from envkit.batch.base import BatchEnvironment
from envkit.batch.roster import Shelf
from envkit.core.batch import Batch, starting_through
from envkit.core.episode import EpisodeWrapper
from envkit.core.pace import Pace
from envkit.core.trainer_queries import as_seen_through
from envkit.errors import UnsupportedError
from envkit.specs.environment import make_environment_spec


class WrappedBatch(BatchEnvironment):
    """Forwards to the batch inside. `model` is the ordinary wrapper, built on specs alone."""

    _gives_copies = True

    def __init__(self, inner: BatchEnvironment, model: EpisodeWrapper) -> None:
        self._inner, self._model, self._given_seed = inner, model, inner._given_seed
        super().__init__(make_environment_spec(model), inner.size)
        self._turn, self._owner_pid, self._roster = inner._turn, inner._owner_pid, inner._roster
        self._sent = Shelf(self._roster)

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
        return self._inner._model_with(name) if isinstance(self._inner, WrappedBatch) else None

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

    def _holds(self) -> bool:
        return self._inner._holds()

    def _ready(self, count: int) -> Indices:
        return self._inner._ready(count)

    def _cut(self, members: Indices) -> None:
        self._inner._cut(members)

    def _abandon(self) -> None:
        self._inner._abandon()

    def _require_open(self, method: str) -> None:
        self._inner._require_open(method)

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        inner = self._inner  # A layer need not check the members again. A source may be a user's.
        return inner._infos(members) if inner._as_layer() else inner.get_info(members)

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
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
