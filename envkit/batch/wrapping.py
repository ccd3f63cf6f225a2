"""Builds ordinary wrappers on a batch's specs alone, as models for its layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from envkit.batch.base import BatchEnvironment
from envkit.batch.layer import BatchLayer
from envkit.batch.monitoring import BatchStatistics
from envkit.batch.repeating import RepeatedBatch
from envkit.core.extraction import has_only_transforms, method_lost_on_batch, obstacle_of
from envkit.core.layer import as_wrapper
from envkit.core.specs_only import SpecsOnly
from envkit.core.stack import layers
from envkit.errors import UnsupportedError
from envkit.specs.environment import make_environment_spec
from envkit.wrappers.action_repeat import only_repeats
from envkit.wrappers.monitoring import EpisodeStatisticsWrapper


def wrapped(
    batch: BatchEnvironment, wrapper: Callable[..., Any], args: Any, kwargs: Any
) -> BatchEnvironment:
    batch._require_idle("wrap")
    for model in _models_of(batch, wrapper, args, kwargs):
        if isinstance(model, EpisodeStatisticsWrapper):
            batch = BatchStatistics(batch, model)
        else:
            batch = (RepeatedBatch if only_repeats(model) else BatchLayer)(batch, model)
    batch._ended[:] = True  # The new layers have seen no FIRST.
    return batch


def _models_of(
    batch: BatchEnvironment, wrapper: Callable[..., Any], args: Any, kwargs: Any
) -> list[Any]:
    """The layers that `wrapper` adds, innermost first."""
    wrapper = as_wrapper(wrapper)
    if isinstance(wrapper, type):
        _require_batchable(wrapper)  # Before it is built, which might open files.
    layer = batch._as_layer()
    bottom = layer[0] if layer else SpecsOnly(make_environment_spec(batch), batch._member_streams)
    stack = layers(wrapper(bottom, *args, **kwargs))
    models = list(itertools.takewhile(lambda item: item is not bottom, stack))
    if len(models) == len(stack):
        raise TypeError(
            f"wrap: {wrapper!r} must return wrappers around the environment that it is given, "
            f"got {type(stack[-1]).__name__}."
        )
    for model in models:
        _require_batchable(type(model))
        if not only_repeats(model) and (obstacle := obstacle_of(model)) is not None:
            raise _refusal(type(model), f"since {obstacle}")
    return models[::-1]


def _require_batchable(kind: type) -> None:
    if only_repeats(kind):
        return
    if not has_only_transforms(kind):
        raise _refusal(kind, "since it is not made of transforms")
    if (name := method_lost_on_batch(kind)) is not None:
        raise _refusal(kind, f"which would lose its {name}")


def _refusal(kind: type, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"{kind.__name__} cannot wrap a whole batch, {cause}. "
        f"Put it on the members: batch.make(..., wrappers=[{kind.__name__}])."
    )
