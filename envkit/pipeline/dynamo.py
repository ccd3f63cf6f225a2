"""A pipeline under `torch.compile`. It imports PyTorch, so only the compiler's trace imports it.

Dynamo reads Python's bytecode, and would take the specs' NumPy for tensor arithmetic. So each call
is hidden from it, and is traced by running it, as in `torch.export`. A hidden call takes no None
and no object of ours, and returns no namedtuple.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

from envkit._types import TimeStep, ValueTree
from envkit.errors import UnsupportedError
from envkit.pipeline.functions import Functions, State

_NO_ERROR = ""


def _hidden(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo puts an error of its own in place of ours, so the message comes out as a key.

    It is then raised as a ValueError, which Dynamo quotes.
    """

    @torch._dynamo.nonstrict_trace
    def opaque(key: str, *arguments: Any) -> Any:
        try:
            return {_NO_ERROR: function(Functions.by_key[key], *arguments)}
        except (ValueError, TypeError, UnsupportedError) as error:
            return {str(error): []}

    def call(functions: Functions, *arguments: Any) -> Any:
        ((message, result),) = opaque(functions.key, *tree_map(_as_tensor, arguments)).items()
        if message != _NO_ERROR:
            raise ValueError(message)
        return result

    return call


def observe(functions: Functions, state: State, timestep: TimeStep) -> tuple[State, TimeStep]:
    given = {name: x for name, x in zip(TimeStep._fields, timestep, strict=True) if x is not None}
    leaves, seen = _observe(functions, state, given)
    fields = (
        functions.results[f].unflatten(seen[f]) if f in seen else None for f in TimeStep._fields
    )
    return tree_flatten(state)[1].unflatten(leaves), TimeStep(*fields)


def act(functions: Functions, state: State, action: ValueTree) -> tuple[State, ValueTree]:
    leaves, sent = _act(functions, state, action)
    return tree_flatten(state)[1].unflatten(leaves), functions.results["action"].unflatten(sent)


@_hidden
def _observe(functions: Functions, state: State, given: dict[str, Any]) -> Any:
    state, seen = functions.observe(state, TimeStep(*map(given.get, TimeStep._fields)))
    return tree_leaves(state), {f: functions.results[f].flatten(getattr(seen, f)) for f in given}


@_hidden
def _act(functions: Functions, state: State, action: ValueTree) -> Any:
    state, sent = functions.act(state, action)
    return tree_leaves(state), functions.results["action"].flatten(sent)


def _as_tensor(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf
    return torch.from_numpy(np.asarray(int(leaf) if isinstance(leaf, int) else leaf))
